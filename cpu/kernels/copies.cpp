// Kernels that only move or count elements.
#include <reel/core/internal/requirements.h>
#include <reel/cpu/convert.h>
#include <reel/cpu/kernels/kernels.h>

#include <algorithm>

namespace reel::cpu {
namespace {

void copy(const KernelCall& call) {
  const Tensor& out = call.outputs[0];
  const Tensor& source = call.input(0);
  if (source.numel() == 1 && out.impl().dense && out.numel() < kGrain) {
    converter(out.dtype(), source.dtype())(address_of(out), 1, address_of(source), 0, out.numel());
  } else {
    copy_into(out, out.shape(), out.strides(), 0, source);
  }
}

// Calls `body(share)` on each thread that `count` elements repay.
template <class Body>
void in_shares(std::int64_t count, const Body& body) {
  parallel_for(Share::kWhole, grain_for(count / Share::kWhole),
               [&](std::int64_t begin, std::int64_t end) { body(Share{begin, end}); });
}

// A few flat inputs with long rows take turns row by row, so that every array is met in the order of memory.
bool cat_by_rows(const KernelCall& call, std::int64_t rows) {
  const Tensor& out = call.outputs[0];
  const auto is_flat = [&](TensorRef x) {
    return x->is_contiguous() && x->dtype() == out.dtype() && x->numel() >= kChunk * rows;
  };
  if (call.inputs.size() > 8 || !out.is_contiguous() || is_streamed(out) || rows < 64 ||
      !std::ranges::all_of(call.inputs, is_flat))
    return false;
  const auto row_bytes = [&](const Tensor& x) {
    return x.numel() / rows * static_cast<std::int64_t>(size_of(x.dtype()));
  };
  parallel_for(rows, grain_for(out.numel() / rows), [&](std::int64_t begin, std::int64_t end) {
    std::byte* to = address_of(out) + begin * row_bytes(out);
    for (std::int64_t row = begin; row < end; ++row) {
      for (const TensorRef input : call.inputs) {
        const std::int64_t bytes = row_bytes(*input);
        simd::arrays().copy(to, address_of(*input) + row * bytes, bytes);
        to += bytes;
      }
    }
  });
  return true;
}

void cat(const KernelCall& call) {
  const Tensor& out = call.outputs[0];
  const std::int64_t axis = call.attrs[0].integer();
  const auto copy_all = [&](const Share* share) {
    std::int64_t start = 0;
    for (const TensorRef input : call.inputs) {
      copy_into(out, input->shape(), out.strides(), start * out.strides()[axis], *input, share);
      start += input->size(axis);
    }
  };
  const bool pieces_take_turns = out.size(axis) * out.strides()[axis] < out.numel();
  if (!pieces_take_turns) return copy_all(nullptr);
  if (cat_by_rows(call, out.numel() / (out.size(axis) * out.strides()[axis]))) return;
  in_shares(out.numel(), [&](const Share& share) { copy_all(&share); });
}

void unslice(const KernelCall& call) {
  const Tensor& out = call.outputs[0];
  fill_with_zeros(out);
  Strides strides = out.strides();
  std::int64_t& stride = strides[call.attrs[0].integer()];
  const std::int64_t offset = call.attrs[1].integer() * stride;
  stride *= call.attrs[3].integer();
  copy_into(out, call.input(0).shape(), strides, offset, call.input(0));
}

void strided_write(const KernelCall& call) {
  const Tensor& out = call.outputs[0];
  if (address_of(out) != address_of(call.input(0))) copy(call);
  copy_into(out, call.input(1).shape(), call.attrs[0].ints(), call.attrs[1].integer(), call.input(1));
}

void fill_part(const Tensor& out, const Shape& shape, std::int64_t offset, const void* element, const Share& share) {
  using Steps = Walk<1>::Steps;
  const Walk<1> walk(shape, axis_range(0, out.ndim()), [&](std::int64_t axis) { return Steps{out.strides()[axis]}; });
  const DType dtype = out.dtype();
  const auto fill = [&](Steps at, std::int64_t /*done*/, std::int64_t rows, std::int64_t length) {
    std::byte* first = address_of(out) + (offset + at[0]) * size_of(dtype);
    convert_plane(dtype, dtype, {first, element, rows, length, walk.strides[1][0], walk.strides[0][0], 0, 0});
  };
  const std::int64_t count = numel(shape);
  walk.for_each_plane(share.first_of(count), share.end_of(count) - share.first_of(count), fill);
}

// Writes each element once: the borders of each axis span what the axes before it leave.
void pad(const KernelCall& call) {
  const Tensor& x = call.input(0);
  const Tensor& out = call.outputs[0];
  const double value = call.attrs[2].real();
  std::uint64_t bits = 0;
  converter(out.dtype(), float64)(&bits, 1, &value, 1, 1);
  in_shares(out.numel(), [&](const Share& share) {
    Shape rest = out.shape();
    std::int64_t offset = 0;
    for (int axis = 0; axis < x.ndim(); ++axis) {
      const std::int64_t before = call.attrs[0].shape()[axis];
      const std::int64_t stride = out.strides()[axis];
      const auto fill = [&](std::int64_t start, std::int64_t width) {
        rest[axis] = width;
        if (width != 0) fill_part(out, rest, offset + start * stride, &bits, share);
      };
      fill(0, before);
      fill(before + x.size(axis), call.attrs[1].shape()[axis]);
      rest[axis] = x.size(axis);
      offset += before * stride;
    }
    copy_into(out, rest, out.strides(), offset, x, &share);
  });
}

// The input is contiguous.
void triangle(const KernelCall& call) {
  const Tensor& x = call.input(0);
  const std::int64_t rows = x.size(-2);
  const std::int64_t columns = x.size(-1);
  const bool upper = call.attrs[1].flag();
  const std::int64_t shift = std::clamp(call.attrs[0].integer(), -rows, columns) + (upper ? 0 : 1);
  const auto width = static_cast<std::int64_t>(size_of(x.dtype()));
  const std::byte* from = address_of(x);
  std::byte* to = address_of(call.outputs[0]);
  parallel_for(x.numel() / columns, grain_for(columns), [&](std::int64_t begin, std::int64_t end) {
    // Neighbouring rows that are copied or cleared whole go in one piece.
    std::int64_t start = begin * columns;
    std::int64_t stop = start;
    bool copies = false;
    const auto finish = [&] {
      if (copies) {
        simd::arrays().copy(to + start * width, from + start * width, (stop - start) * width);
      } else {
        const std::uint8_t zero = 0;
        simd::arrays().move[0]({to + start * width, &zero, 1, (stop - start) * width, 0, 1, 0, 0});
      }
      start = stop;
    };
    const auto extend = [&](std::int64_t count, bool kept) {
      if (count == 0) return;
      if (kept != copies) finish();
      copies = kept;
      stop += count;
    };
    for (std::int64_t row = begin % rows; begin < end; ++begin, row = row + 1 < rows ? row + 1 : 0) {
      const std::int64_t left = std::clamp<std::int64_t>(row + shift, 0, columns);
      extend(left, !upper);
      extend(columns - left, upper);
    }
    finish();
  });
}

// The labels are contiguous.
void one_hot(const KernelCall& call) {
  const std::int64_t classes = call.attrs[0].integer();
  const std::int64_t count = call.input(0).numel();
  const std::int64_t* labels = data_of<std::int64_t>(call.input(0));
  const std::int64_t* bad =
      std::find_if(labels, labels + count, [&](std::int64_t label) { return label < 0 || label >= classes; });
  if (bad != labels + count)
    detail::fail_requirement(static_cast<int>(detail::Requirement::class_in_range), *bad, classes);
  auto* out = data_of<std::int64_t>(call.outputs[0]);
  parallel_for(count, grain_for(classes), [&](std::int64_t begin, std::int64_t end) {
    const std::int64_t zero = 0;
    converter(int64, int64)(out + begin * classes, 1, &zero, 0, (end - begin) * classes);
    for (std::int64_t i = begin; i < end; ++i) out[i * classes + labels[i]] = 1;
  });
}

void arange(const KernelCall& call) {
  const std::int64_t start = call.attrs[3].integer();
  const std::int64_t step = call.attrs[4].integer();
  generate<std::int64_t>(call.outputs[0], 1, [&](std::int64_t first, std::int64_t count, std::int64_t* values) {
    const std::uint64_t rise = step;
    simd::arrays().count_up(start + first * rise, rise, count, values);
  });
}

void linspace(const KernelCall& call) {
  const double start = call.attrs[3].real();
  const double step = call.attrs[4].real();
  const std::int64_t total = call.outputs[0].numel();
  generate<double>(call.outputs[0], 1, [&](std::int64_t first, std::int64_t count, double* values) {
    for (std::int64_t i = 0; i < count; ++i) values[i] = start + static_cast<double>(first + i) * step;
    if (first + count == total) values[count - 1] = call.attrs[5].real();
  });
}

}  // namespace

void register_copies() {
  for (const char* op : {"copy", "full", "full_like"}) add_kernel(op, {.run = copy});
  add_kernel("empty", {.run = [](const KernelCall& /*call*/) {}});
  add_kernel("cat", {.run = cat});
  add_kernel("unslice", {.run = unslice});
  add_kernel("strided_write", {.run = strided_write});
  add_kernel("pad", {.run = pad});
  add_kernel("triangle", {.run = triangle, .layouts = {Layout::contiguous}});
  add_kernel("one_hot", {.run = one_hot, .layouts = {Layout::contiguous}});
  add_kernel("arange", {.run = arange});
  add_kernel("linspace", {.run = linspace});
}

}  // namespace reel::cpu
