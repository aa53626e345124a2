#pragma once

#include <reel/distributed/internal/exchange.h>

#include <cstddef>
#include <cstdint>
#include <unordered_map>
#include <utility>
#include <vector>

namespace reel::distributed::detail {

/// The sums of one backward pass. A large gradient is summed where it lies, and small ones are packed together. The
/// buckets go in one order on all ranks: that in which they fill if backward reaches the last parameter first.
class Buckets {
 public:
  struct Plan {
    std::vector<Tensor> parameters;  ///< With repeats and frozen ones, which are left out.
    std::int64_t bucket_bytes;
    Claim claim;
    bool adds_earlier = false;   ///< Takes in, and clears, the gradients that the parameters have.
    bool may_not_count = false;  ///< The weight may be 0, and the gradients then anything.
  };

  /// Meets the other ranks. `leaves` are those that the pass will reach.
  Buckets(const Plan& plan, const std::vector<Tensor>& leaves);

  const Tensor& share() const { return share_; }

  void take(const Tensor& leaf, const Tensor& gradient);
  void poll() const { exchange_.poll(); }
  /// Returns the parameters that only other ranks' passes have reached, with their gradients.
  std::vector<std::pair<Tensor, Tensor>> finish();

 private:
  struct Member {
    Tensor parameter;
    bool is_in_pass = false;
    Tensor gradient = {};
  };
  struct Bucket {
    std::vector<Member*> members = {};
    std::int64_t bytes = 0;
    Tensor packed = {};
  };

  Occasion occasion() const;
  void divide(const std::vector<std::int64_t>& reached, std::int64_t bucket_bytes);
  void accept(Member& member, const Tensor& gradient) const;
  void start_those_ready();

  bool adds_earlier_;
  Tensor share_;
  Tensor counts_;  // whether that is above 0; undefined if it surely is
  std::vector<Member> members_;
  std::unordered_map<const void*, std::size_t> places_;
  std::vector<Bucket> buckets_;
  std::size_t started_ = 0;
  Exchange exchange_;
};

}  // namespace reel::distributed::detail
