// The ranks, and what they can do together apart from training.
#include <reel/distributed/internal/collectives.h>

#include <reel/core/backend.h>
#include <reel/core/grad_mode.h>
#include <reel/core/ops/creation.h>
#include <reel/distributed/distributed.h>
#include <reel/distributed/internal/exchange.h>
#include <reel/distributed/internal/world.h>

#include <algorithm>
#include <cmath>
#include <limits>

namespace reel::distributed {

using detail::Digest;
using detail::Exchange;
using detail::World;

int rank() { return World::get().rank(); }
int world_size() { return World::get().size(); }
int local_rank() { return World::get().local_rank(); }

Device local_device(Device type) {
  const Backend* backend = type.is_meta() ? nullptr : find_backend(type.type());
  if (backend == nullptr || backend->device_count() <= 1) return type;
  return Device(type.type(), static_cast<std::uint8_t>(local_rank() % backend->device_count()));
}

void set_timeout(double seconds) {
  if (std::isnan(seconds) || seconds <= 0) throw ValueError("set_timeout: the time must be above 0");
  World::get().set_timeout(seconds);
}

std::vector<double> detail::sum_numbers(const std::string& occasion, std::vector<double> values) {
  World& world = World::get();
  World::Figures few = {};
  if (values.size() <= few.size()) {
    std::ranges::copy(values, few.begin());
    few = world.meet({occasion, values.size()}, few);
    return {few.begin(), few.begin() + values.size()};
  }
  world.begin({occasion, values.size()});
  world.start_sum(values.data(), std::ssize(values), float64);
  world.wait();
  world.end();
  return values;
}

TensorDict detail::sum_tables(const std::string& occasion, const TensorDict& tables) {
  TensorDict sums;
  for (const auto& [name, table] : tables) {
    const std::string about = std::string(occasion).append(" ('").append(name).append("')");
    // The ranks that have a table agree on its shape, so that is the mean of theirs.
    const double has_one = table.numel() != 0 ? 1 : 0;
    const std::vector<double> totals = sum_numbers(about, {has_one, has_one * table.ndim()});
    if (totals[0] == 0) {
      sums.set(name, table);
      continue;
    }
    std::vector<double> sizes(std::llround(totals[1] / totals[0]));
    for (int axis = 0; axis < std::min<int>(table.ndim(), sizes.size()); ++axis) {
      sizes[axis] = has_one * static_cast<double>(table.size(axis));
    }
    Shape shape;
    for (const double total : sum_numbers(about, sizes)) shape.push_back(std::llround(total / totals[0]));
    const Tensor own = has_one != 0 ? table : zeros(shape, {.dtype = float64});
    const std::vector<double> values = sum_numbers(about + ", as " + to_string(own.shape()), own.to_vector<double>());
    sums.set(name, tensor(values).reshape(shape));
  }
  return sums;
}

void detail::broadcast_all(const std::string& occasion, const std::vector<Tensor>& tensors) {
  World& world = World::get();
  if (world.size() == 1) return;
  const NoGrad no_grad;
  Digest digest;
  for (const Tensor& each : tensors) digest.add(each);
  world.begin({occasion, digest.value()});
  for (const Tensor& each : tensors) {
    const Tensor host =
        world.rank() == 0 ? each.detach().to(Device()).contiguous() : zeros(each.shape(), {.dtype = each.dtype()});
    world.start_broadcast(host.raw_data(), static_cast<std::int64_t>(host.numel() * size_of(host.dtype())));
    world.wait();
    if (world.rank() != 0) each.copy_(host.to(each.device()));
  }
  world.end();
}

Tensor all_reduce(const Tensor& x) {
  const DType dtype = detail::summed_as(x.dtype());
  const Tensor total = zeros(x.shape(), {.dtype = dtype, .device = x.device()}).copy_(x.detach());
  if (world_size() > 1 && !x.device().is_meta()) {
    Digest digest;
    detail::add_summed(digest, x);
    Exchange::begin({"calls all_reduce on " + to_string(x.dtype()) + " " + to_string(x.shape()), digest.value()});
    Exchange exchange;
    exchange.start(total);
    exchange.finish();
  }
  return is_half(x.dtype()) ? total.to(x.dtype()) : total;
}

double average(const Tensor& value, double weight) {
  if (!std::isfinite(weight) || weight < 0) throw ValueError("average: the weight must be finite and not negative");
  const auto own = value.item<double>();
  const std::vector<double> totals = detail::sum_numbers("calls average", {weight != 0 ? weight * own : 0, weight});
  return totals[1] != 0 ? totals[0] / totals[1] : std::numeric_limits<double>::quiet_NaN();
}

void combine(nn::Metric metric) {
  metric.load_state_dict(detail::sum_tables("combines " + metric.name(), metric.state_dict()));
}

void broadcast(const Tensor& x) {
  detail::broadcast_all("calls broadcast on " + to_string(x.dtype()) + " " + to_string(x.shape()), {x});
}

void barrier() {
  if (world_size() == 1) return;
  Exchange::begin({"calls barrier"});
  Exchange().finish();
}

}  // namespace reel::distributed
