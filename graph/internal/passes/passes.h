// Rewrites of a placed program, for sessions and captured steps alike. Only those that rewrite constant
// weights change any bits, and they heed `Program::may_round_anew`.
#pragma once

#include <reel/graph/internal/passes/constant_pool.h>
#include <reel/graph/internal/program.h>

namespace reel::graph::detail {

/// All of the following, in order.
void optimize(Program& program, ConstantPool& pool);

/// Drops what neither a result nor anything outside depends on.
void drop_dead_work(Program& program);
/// Computes, once, what depends only on constants.
void fold_constants(Program& program, ConstantPool& pool);
/// Drops a node that computes what an earlier one has.
void drop_repeated_work(Program& program);
/// Moves a bias and a relu into the product or convolution before them. Constant scales and shifts, as of a batch norm
/// in evaluation, go into constant weights.
void fuse_into_products(Program& program, ConstantPool& pool);
/// Lays out constant weights as the products read them best.
void pack_weights(Program& program, ConstantPool& pool);
/// Joins pointwise ops into chains that pass over memory once.
void fuse_pointwise(Program& program);

}  // namespace reel::graph::detail
