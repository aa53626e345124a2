#include <reel/distributed/internal/buckets.h>

#include <reel/core/error.h>
#include <reel/core/ops/comparison.h>
#include <reel/core/ops/creation.h>
#include <reel/core/ops/joining.h>

#include <algorithm>
#include <string>

namespace reel::distributed::detail {
namespace {

// A view of a gradient with its axes in the order in which its parameter's lie in memory.
Tensor in_memory_order(const Tensor& gradient, const Tensor& parameter) {
  if (parameter.is_contiguous()) return gradient;
  Strides axes;
  for (int axis = 0; axis < parameter.ndim(); ++axis) axes.push_back(axis);
  std::ranges::sort(axes, {}, [&](std::int64_t axis) { return std::pair(-parameter.strides()[axis], axis); });
  return gradient.permute(axes);
}

}  // namespace

Buckets::Buckets(const Plan& plan, const std::vector<Tensor>& leaves) : adds_earlier_(plan.adds_earlier) {
  for (const Tensor& parameter : plan.parameters) {
    if (parameter.requires_grad() && places_.try_emplace(&parameter.impl(), members_.size()).second) {
      members_.push_back({parameter});
    }
  }
  for (const Tensor& leaf : leaves) {
    if (const auto found = places_.find(&leaf.impl()); found != places_.end())
      members_[found->second].is_in_pass = true;
  }
  std::vector<std::int64_t> reached;
  reached.reserve(members_.size());
  for (const Member& member : members_) {
    reached.push_back(member.is_in_pass || (adds_earlier_ && member.parameter.grad().defined()) ? 1 : 0);
  }
  Occasion start = occasion();
  start.tensors = Digest().add(start.tensors).add(plan.bucket_bytes).value();
  const Weighing weighing = Exchange::begin_backward(start, plan.claim, reached);
  share_ = weighing.share;
  if (plan.may_not_count) counts_ = share_ > 0;
  divide(weighing.reached, plan.bucket_bytes);
  start_those_ready();
}

Occasion Buckets::occasion() const {
  Digest digest;
  std::int64_t elements = 0;
  for (const Member& member : members_) {
    add_summed(digest, member.parameter);
    for (const std::int64_t stride : member.parameter.strides()) digest.add(stride);
    // Not the device's index, which differs, but where the parameters go on to another.
    digest.add(&member != members_.data() && member.parameter.device() == (&member)[-1].parameter.device() ? 1 : 0);
    elements += member.parameter.numel();
  }
  return {"runs backward, with " + std::to_string(members_.size()) + " trainable tensors of " +
              std::to_string(elements) + " elements",
          digest.value()};
}

void Buckets::divide(const std::vector<std::int64_t>& reached, std::int64_t bucket_bytes) {
  Bucket open;
  const auto close = [&] {
    if (!open.members.empty()) buckets_.push_back(std::exchange(open, {}));
  };
  for (std::size_t i = members_.size(); i-- > 0;) {
    if (reached[i] == 0) continue;
    Member& member = members_[i];
    const Tensor& parameter = member.parameter;
    if (!member.is_in_pass) accept(member, zeros_like(parameter.detach()));
    const DType dtype = summed_as(parameter.dtype());
    const auto bytes = static_cast<std::int64_t>(parameter.numel() * size_of(dtype));
    if (bytes >= bucket_bytes) {
      buckets_.push_back({{&member}});
      continue;
    }
    if (!open.members.empty()) {
      const Tensor& other = open.members.back()->parameter;
      if (other.device() != parameter.device() || summed_as(other.dtype()) != dtype) close();
    }
    open.members.push_back(&member);
    open.bytes += bytes;
    if (open.bytes >= bucket_bytes) close();
  }
  close();
}

void Buckets::accept(Member& member, const Tensor& gradient) const {
  const Tensor& parameter = member.parameter;
  if (gradient.shape() != parameter.shape() || gradient.dtype() != parameter.dtype() ||
      gradient.device() != parameter.device()) {
    throw GradientError("backward: a parameter " + to_string(parameter.shape()) +
                        " has been given other data since it was used");
  }
  if (counts_.defined()) gradient.copy_(where(counts_, gradient, 0));
  if (adds_earlier_) {
    if (const Tensor earlier = parameter.grad(); earlier.defined()) gradient += earlier;
    parameter.set_grad({});
  }
  member.gradient = gradient;
}

void Buckets::take(const Tensor& leaf, const Tensor& gradient) {
  const auto found = places_.find(&leaf.impl());
  if (found == places_.end()) return;
  accept(members_[found->second], gradient);
  start_those_ready();
}

void Buckets::start_those_ready() {
  const auto is_ready = [](const Member* member) { return member->gradient.defined(); };
  for (; started_ < buckets_.size() && std::ranges::all_of(buckets_[started_].members, is_ready); ++started_) {
    Bucket& bucket = buckets_[started_];
    const Tensor first = in_memory_order(bucket.members[0]->gradient, bucket.members[0]->parameter);
    const DType dtype = summed_as(first.dtype());
    if (bucket.members.size() == 1 && first.is_contiguous() && first.dtype() == dtype) {
      exchange_.start(first);
      continue;
    }
    std::vector<Tensor> parts;
    parts.reserve(bucket.members.size());
    for (const Member* member : bucket.members) {
      parts.push_back(in_memory_order(member->gradient, member->parameter).flatten().to(dtype));
    }
    bucket.packed = cat(parts);
    exchange_.start(bucket.packed);
  }
}

std::vector<std::pair<Tensor, Tensor>> Buckets::finish() {
  exchange_.finish();
  std::vector<std::pair<Tensor, Tensor>> from_others;
  for (const Bucket& bucket : buckets_) {
    std::int64_t start = 0;
    for (const Member* member : bucket.members) {
      if (!member->is_in_pass) from_others.emplace_back(member->parameter, member->gradient);
      if (!bucket.packed.defined()) continue;
      const Tensor target = in_memory_order(member->gradient, member->parameter);
      target.copy_(bucket.packed.narrow(0, start, target.numel()).reshape(target.shape()));
      start += target.numel();
    }
  }
  return from_others;
}

}  // namespace reel::distributed::detail
