// Data-parallel training on MPI. Link reel::distributed, and start the program with `mpirun -n N`. Without mpirun it
// is one rank, and works as it would without these calls. See docs/distributed.md.
#pragma once

#include <reel/core/error.h>
#include <reel/core/tensor.h>
#include <reel/data/loader.h>
#include <reel/nn/layer.h>
#include <reel/nn/metrics.h>

#include <cstdint>
#include <vector>

namespace reel::distributed {

/// Ranks that are out of step, have ended or cannot be reached. The job cannot go on after it.
class RankError : public Error {
 public:
  using Error::Error;
};

/// This process's number, from 0; how many there are; and its number among those on its machine.
int rank();
int world_size();
int local_rank();
/// The device of that type for this rank: those of a machine go to its ranks in turn.
Device local_device(Device type);

/// How long a rank waits for the others before it throws a RankError. Infinity is allowed. The default is 1800,
/// and no limit at the program's end.
void set_timeout(double seconds);

// Training.

/// Options of `distribute`.
struct Options {
  /// Tensors outside the model that a loop of one's own trains with it. `fit` finds its own in the optimizer.
  std::vector<Tensor> parameters = {};
  /// Gradients are sent once this many bytes of them are ready.
  std::int64_t bucket_bytes = 1 << 20;
  /// Discards the standard output of every rank but 0, from now on.
  bool quiet = true;
};

/// Has all ranks train `model` together, from the weights and the generators of rank 0. Each rank gives `fit` and
/// `evaluate` all the samples, and works on its part of every batch. In a loop of one's own, `backward` gives the
/// gradient of the mean loss over all ranks' samples.
void distribute(nn::Layer& model, const Options& options = {});
/// The same, and replaces the loader or the tensors with their `shard`.
void distribute(nn::Layer& model, data::DataLoader& loader, const Options& options = {});
void distribute(nn::Layer& model, Tensor& x, Tensor& y, const Options& options = {});
/// Makes the model this rank's own again.
void release(nn::Layer& model);

/// This rank's rows of a batch, as a view. There are none if the batch has fewer than there are ranks.
Tensor shard(const Tensor& batch);
/// A loader that reads only this rank's part of each batch. All ranks start each pass together.
data::DataLoader shard(const data::DataLoader& loader);

/// What this rank's loss is a mean over, for the next `backward`: the number of labels that are not ignored, say.
/// Without it, that is the number of rows of the model's input, and a loss that is no mean over them is an error.
void set_loss_weight(double weight);
void set_loss_weight(const Tensor& weight);

// Every rank must make these calls, in the same order, and not during backward.

/// The sum of the ranks' tensors, with no history. Integers and bools add up as int64.
Tensor all_reduce(const Tensor& x);
/// The mean of the ranks' numbers, such as their losses, each counting by its weight. With a weight of 0 it may be NaN.
double average(const Tensor& value, double weight);
/// Has each rank's metric hold the batches of all. Reset it before it takes in more.
void combine(nn::Metric metric);
/// Overwrites `x` with the values that it has on rank 0.
void broadcast(const Tensor& x);
/// Returns once every rank has called it.
void barrier();

}  // namespace reel::distributed
