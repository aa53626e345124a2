#include <reel/graph/internal/passes/passes.h>

namespace reel::graph::detail {

void optimize(Program& program, ConstantPool& pool) {
  drop_dead_work(program);
  fold_constants(program, pool);
  drop_repeated_work(program);
  fuse_into_products(program, pool);
  pack_weights(program, pool);
  fuse_pointwise(program);
}

}  // namespace reel::graph::detail
