// Layers.
#include <reel/nn/nn.h>

#include "tests/parity/cases.h"

namespace reel::test {

void add_layer_cases(Cases& cases) {
  cases.layer("Dense", [] { return nn::Dense(4); }, {in({2, 3, 5})});
  cases.layer("BatchNorm", [] { return nn::BatchNorm(); }, {in({4, 3, 5, 2})});
}

}  // namespace reel::test
