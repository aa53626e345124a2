// Products, linear algebra and ml.
#include "tests/parity/cases.h"

namespace reel::test {

void add_algebra_cases(Cases& cases) {
  cases.function("matmul with itself", {in({4, 3})}, [](X x) -> Tensors { return {matmul(x[0], x[0].transpose())}; });
}

}  // namespace reel::test
