// Optimizers, schedules and losses.
#include <reel/optim/optim.h>

#include "tests/parity/cases.h"

namespace reel::test {

void add_optim_cases(Cases& cases) {
  cases.optimizer("SGD", [](X p) { return optim::SGD(p, {.lr = 0.1, .momentum = 0.9, .weight_decay = 0.01}); });
}

}  // namespace reel::test
