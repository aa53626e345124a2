// What the rows of the op table leave out of the tensor ops.
#include "tests/parity/cases.h"

namespace reel::test {

void add_op_cases(Cases& cases) {
  cases.function("max with indices", {in({4, 9}).tied()}, [](X x) -> Tensors {
    const auto [values, indices] = max(x[0], 1);
    return {values, indices};
  });
}

}  // namespace reel::test
