// Picking and placing elements by their positions along one axis. The output is new, so a bad position need not be
// found before the others are used.
#include <reel/core/internal/geometry.h>
#include <reel/cpu/convert.h>
#include <reel/cpu/kernels/kernels.h>

#include <algorithm>
#include <atomic>

namespace reel::cpu {
namespace {

// Each element of `part` goes with the one of `whole` that has its coordinates, except for its position along `axis`.
class Pairing {
 public:
  Pairing(const Tensor& whole, const Tensor& part, const Tensor& positions, std::int64_t axis)
      : whole_(whole), part_(part), positions_(positions), axis_(axis) {}

  using Steps = Walk<3>::Steps;

  // A vector of positions serves every line along the axis.
  Steps strides_along(std::int64_t axis) const {
    const bool is_vector = positions_.ndim() == 1;
    return {axis == axis_ ? 0 : whole_.strides()[axis], part_.strides()[axis],
            is_vector ? (axis == axis_ ? positions_.strides()[0] : 0) : positions_.strides()[axis]};
  }

  Walk<3> walk_over(const Shape& shape) const {
    return {shape, axis_range(0, shape.size()), [&](std::int64_t axis) { return strides_along(axis); }};
  }

  // Calls `act(element of the whole, element of the part)` for a range of the walk. A bad position ends a plane.
  template <class T, class Act>
  void pair(const Walk<3>& walk, const Steps& start, std::int64_t begin, std::int64_t count, const Act& act) {
    walk.for_each_plane(begin, count,
                        [&](const Steps& at, std::int64_t /*done*/, std::int64_t rows, std::int64_t length) {
                          pair_plane<T>({start[0] + at[0], start[1] + at[1], start[2] + at[2]}, walk.strides[0],
                                        walk.strides[1], rows, length, act);
                        });
  }

  template <class T, class Act>
  [[gnu::noinline]] void pair_plane(Steps at, Steps across, Steps down, std::int64_t rows, std::int64_t length,
                                    Act act) {
    const std::uint64_t limit = limit_;
    const std::int64_t stride = stride_;
    T* const whole = static_cast<T*>(whole_data_);
    T* const part = static_cast<T*>(part_data_);
    const std::int64_t* const positions = position_data_;
    const auto run = [&](const Steps steps) __attribute__((always_inline)) {
      for (; rows > 0; --rows, at = {at[0] + down[0], at[1] + down[1], at[2] + down[2]}) {
#pragma GCC unroll 4
        for (std::int64_t i = 0; i < length; ++i) {
          std::uint64_t place = positions[at[2] + i * steps[2]];
          if (place >= limit) [[unlikely]] {
            place += limit;
            if (place >= limit) return failed_.store(true, std::memory_order_relaxed);
          }
          act(whole[at[0] + i * steps[0] + static_cast<std::int64_t>(place) * stride], part[at[1] + i * steps[1]]);
        }
      }
    };
    // Constant steps spare the usual case some registers.
    if (across[0] == 0 && across[1] == 1 && across[2] == 1) return run({0, 1, 1});
    run(across);
  }

  // Names the first bad position, whichever thread met one.
  void check() const {
    if (!failed_) return;
    const Elements elements(positions_);
    Buffer buffer;
    for (std::int64_t i = 0; i < positions_.numel(); ++i) {
      const std::int64_t at = *elements.read<std::int64_t>(i, 1, buffer);
      if (at < -limit_ || at >= limit_) fail<IndexError>("index ", at, " is out of range for an axis of size ", limit_);
    }
  }

 private:
  const Tensor& whole_;
  const Tensor& part_;
  const Tensor& positions_;
  std::int64_t axis_;
  std::int64_t limit_ = whole_.size(axis_);
  std::int64_t stride_ = whole_.strides()[axis_];
  void* whole_data_ = address_of(whole_);
  void* part_data_ = address_of(part_);
  const std::int64_t* position_data_ = data_of<std::int64_t>(positions_);
  std::atomic<bool> failed_ = false;
};

// This serves index_select too.
void gather(const KernelCall& call) {
  const Tensor& out = call.outputs[0];
  Pairing pairing(call.input(0), out, call.input(1), call.attrs[0].integer());
  const Walk<3> walk = pairing.walk_over(out.shape());
  const Pairing::Steps steps = walk.strides[0];
  const bool picks_rows = steps == Pairing::Steps{1, 1, 0} && walk.sizes[0] >= 16;
  with_bits_of(out.dtype(), [&]<class T>(T /*zero*/) {
    parallel_for(out.numel(), picks_rows ? kGrain : kGrain / 4, [&](std::int64_t begin, std::int64_t end) {
      if (!picks_rows) return pairing.pair<T>(walk, {}, begin, end - begin, [](const T& from, T& to) { to = from; });
      const auto visit = [&](const Pairing::Steps& at, std::int64_t /*done*/, std::int64_t rows, std::int64_t length) {
        pairing.pair_plane<T>(at, steps, walk.strides[1], rows, 1,
                              [=](const T& from, T& to) { simd::arrays().copy(&to, &from, length * sizeof(T)); });
      };
      walk.for_each_plane(begin, end - begin, visit);
    });
  });
  pairing.check();
}

// Threads divide another axis than the positions', so repeated positions are met in order.
template <class T, class Act>
void scatter_as(const KernelCall& call, const Act& act) {
  const Tensor& out = call.outputs[0];
  const Tensor& values = call.input(1);
  const std::int64_t axis = call.attrs[0].integer();
  if (values.numel() == 0) return copy_into(out, out.shape(), out.strides(), 0, call.input(0));

  std::int64_t divided = axis;
  const auto span = [&](std::int64_t each) { return (values.size(each) - 1) * out.strides()[each]; };
  for (std::int64_t each = 0; each < out.ndim(); ++each) {
    if (each != axis && (divided == axis || span(each) > span(divided))) divided = each;
  }
  constexpr std::int64_t kLeastApart = 256;  // elements, so that threads seldom write to one cache line
  const std::int64_t size = values.size(divided);
  const std::int64_t grain = std::max(grain_for(4 * values.numel() / size),
                                      ceil_div(kLeastApart, std::max<std::int64_t>(out.strides()[divided], 1)));

  // One thread that is to write all over the output had better have it in its own cache.
  const bool is_serial = divided == axis || size / 2 < grain;
  const Share all;
  copy_into(out, out.shape(), out.strides(), 0, call.input(0),
            is_serial && values.numel() > out.numel() / 16 ? &all : nullptr);

  Pairing pairing(out, values, call.input(2), axis);
  parallel_for(size, is_serial ? size : grain, [&](std::int64_t begin, std::int64_t end) {
    Shape shape = values.shape();
    shape[divided] = end - begin;
    const Walk<3> walk = pairing.walk_over(shape);
    const Pairing::Steps across = pairing.strides_along(divided);
    const Pairing::Steps start = {begin * across[0], begin * across[1], begin * across[2]};
    pairing.pair<T>(walk, start, 0, numel(shape), act);
  });
  pairing.check();
}

void scatter(const KernelCall& call) {
  const DType dtype = call.outputs[0].dtype();
  const auto add = [](auto& to, auto term) { to += term; };
  if (!call.attrs[1].flag()) {
    with_bits_of(dtype, [&]<class T>(T /*zero*/) { scatter_as<T>(call, [](T& to, T value) { to = value; }); });
  } else if (dtype == float32) {
    scatter_as<float>(call, add);
  } else if (dtype == float64) {
    scatter_as<double>(call, add);
  } else if (dtype == bool_) {
    scatter_as<std::uint8_t>(call, [](std::uint8_t& to, std::uint8_t term) { to = (to | term) != 0 ? 1 : 0; });
  } else {
    with_bits_of(dtype, [&]<class T>(T /*zero*/) { scatter_as<T>(call, add); });
  }
}

}  // namespace

void register_gathering() {
  for (const char* op : {"gather", "index_select"}) add_kernel(op, {.run = gather});
  add_kernel("scatter", {.run = scatter});
}

}  // namespace reel::cpu
