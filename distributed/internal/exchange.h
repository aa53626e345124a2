#pragma once

#include <reel/autograd/reducer.h>
#include <reel/distributed/internal/occasion.h>

#include <cstdint>
#include <vector>

namespace reel::distributed::detail {

/// The dtype in which such values add up.
DType summed_as(DType dtype);
/// Adds to a digest all that must agree if a tensor is to be summed. All ranks must call it alike.
void add_summed(Digest& digest, const Tensor& tensor);

inline constexpr std::int64_t kWeightGiven = -1;
inline constexpr std::int64_t kNoRows = -2;

/// What a rank's loss counts for. If one rank's is unsound, all refuse the pass.
struct Claim {
  Tensor weight;  ///< float64, with no axes, on the CPU.
  /// If the weight is the rows of one call of a model, those of all calls. Both must give the rank the same share.
  std::int64_t all_rows = kWeightGiven;
  autograd::LossForm::Kind kind = autograd::LossForm::Kind::mean;
};

/// What the ranks have told each other at the start of a backward pass.
struct Weighing {
  Tensor share;                       ///< This rank's part of all the weights: float64, with no axes.
  std::vector<std::int64_t> reached;  ///< For each parameter, 1 if any rank's pass reaches it.
};

/// The share of the latest pass, be it a replay.
double latest_share();

/// An op that writes to this keeps its place among the exchanges in a captured step.
const Tensor& turn();

/// Sums across the ranks that run beside other work. Each step is an op, so a captured step replays them in place.
class Exchange {
 public:
  /// One of these two comes first.
  static void begin(const Occasion& occasion);
  static Weighing begin_backward(const Occasion& occasion, const Claim& claim,
                                 const std::vector<std::int64_t>& reached);

  /// Starts to sum a contiguous tensor, of a dtype that `summed_as` gives, in place.
  void start(const Tensor& values);
  void poll() const;
  void finish();

 private:
  std::vector<Tensor> on_host_;
  std::vector<Tensor> sources_;  // for each of those, the device's tensor that it stands for, if any
  std::vector<Tensor> in_nccl_;
};

}  // namespace reel::distributed::detail
