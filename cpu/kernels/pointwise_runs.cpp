#include <reel/cpu/kernels/pointwise_runs.h>

#include <reel/cpu/convert.h>

#include <algorithm>
#include <bit>

namespace reel::cpu::pointwise {
namespace {

// Takes long runs one at a time. Only the operands that the loop cannot use where they lie go through a buffer.
class Runs {
 public:
  Runs(const KernelCall& call, const Choice& choice, const Walk<kOperands>& walk) : walk_(walk), loop_(choice.loop) {
    const auto tensor = [&](int i) -> const Tensor& { return i == 0 ? call.outputs[0] : call.input(i - 1); };
    const auto is_single = [&](int i) { return tensor(i).dtype() == choice.dtypes[i] && walk.strides[0][i] == 0; };
    const int inputs = call.inputs.size();
    int constants = kOperands;  // the first of the operands that the loop reads only once
    if (choice.with_constant != nullptr) {
      if (is_single(2) && is_single(inputs)) constants = 2;
      if (inputs == 2 && is_single(1)) constants = 1;
      if (constants != kOperands) loop_ = choice.with_constant[constants - 1];
    }
    for (int i = 0; i <= inputs; ++i) {
      const Tensor& x = tensor(i);
      Operand& operand = operands_[i];
      operand = {address_of(x), static_cast<std::int64_t>(size_of(x.dtype())), walk.strides[0][i]};
      if (i >= constants && i < constants + inputs - 1) continue;
      if (x.dtype() != choice.dtypes[i] || operand.stride != 1) {
        operand.convert = i == 0 ? converter(x.dtype(), choice.dtypes[0]) : converter(choice.dtypes[i], x.dtype());
        operand.is_transposed = x.dtype() == choice.dtypes[i] && operand.stride > 1 && walk.strides[1][i] == 1;
        is_direct_ = false;
      }
    }
    const auto are_inputs = [&](const auto& test) { return std::all_of(operands_ + 1, operands_ + kOperands, test); };
    if (operands_[0].convert != nullptr) return;
    by_tiles_ = !is_direct_ && are_inputs([](const Operand& x) { return x.convert == nullptr || x.is_transposed; });
    // A slow op hides the reading of its result's memory behind its arithmetic.
    streams_ = is_streamed(tensor(0)) && choice.grain == kGrain && walk.sizes[0] >= kChunk &&
               are_inputs([&](const Operand& x) { return x.first != operands_[0].first; });
  }

  void operator()(std::int64_t begin, std::int64_t end) const {
    if (by_tiles_) return run_by_tiles(begin, end);
    if (!is_direct_ || streams_) return run_through_buffers(begin, end);
    if (const int row = end - begin >= 8 * kStretch ? broadcast_row() : 0; row != 0)
      return run_across_rows(row, begin, end);
    const std::int64_t per_line = 64 / operands_[0].width;
    walk_.for_each_run(begin, end - begin, [&](const Steps& at, std::int64_t length) {
      const auto run = [&](std::int64_t first, std::int64_t count) {
        const auto place = [&](int i) { return operands_[i].at(at[i] + first * operands_[i].stride); };
        const void* const in[] = {place(1), place(2), place(3)};
        loop_(place(0), in, count);
      };
      // A store across two cache lines takes twice as long.
      const Operand& out = operands_[0];
      const std::int64_t head = length < kChunk ? 0 : -misalignment(out.at(at[0]), out.width) & (per_line - 1);
      if (head > 0) run(0, head);
      run(head, length - head);
    });
  }

 private:
  using Steps = Walk<kOperands>::Steps;
  static constexpr std::int64_t kStretch = 4 * kChunk;

  struct Operand {
    std::byte* first = nullptr;
    std::int64_t width = 0;
    std::int64_t stride = 0;
    Converter convert = nullptr;  // to its buffer, or for the output from it
    bool is_transposed = false;

    std::byte* at(std::int64_t offset) const { return first + offset * width; }
  };

  void run_through_buffers(std::int64_t begin, std::int64_t end) const {
    Buffer buffers[kOperands];
    const void* held[kOperands] = {};  // the single value that fills a buffer
    const std::int64_t chunk = streams_ ? streamed_chunk(operands_[0].width) : kChunk;
    walk_.for_each_run(begin, end - begin, [&](const Steps& at, std::int64_t length) {
      const Operand& out = operands_[0];
      for (std::int64_t first = 0, count = 0; first < length; first += count) {
        count = length - first;
        if (count > chunk) count = chunk - (first == 0 ? misalignment(out.at(at[0]), out.width) : 0);
        const void* in[kMostInputs];
#pragma GCC unroll 3
        for (int i = 1; i < kOperands; ++i) {
          const Operand& input = operands_[i];
          const std::byte* place = input.at(at[i] + first * input.stride);
          in[i - 1] = input.convert != nullptr ? buffers[i].bytes : place;
          if (input.convert == nullptr || place == held[i]) continue;
          if (input.stride == 0) held[i] = place;
          input.convert(buffers[i].bytes, 1, place, input.stride,
                        input.stride == 0 ? std::min(kChunk, walk_.sizes[0]) : count);
        }
        std::byte* place = out.at(at[0] + first * out.stride);
        loop_(out.convert != nullptr || streams_ ? buffers[0].bytes : place, in, count);
        if (out.convert != nullptr) out.convert(place, out.stride, buffers[0].bytes, 1, count);
        if (streams_) simd::arrays().stream(place, buffers[0].bytes, count * out.width);
      }
    });
    if (streams_) simd::arrays().end_streams();
  }

  // The input that is one row for all, as a bias is, if the other operands are flat. Otherwise 0.
  int broadcast_row() const {
    if (walk_.rank != 2 || walk_.sizes[0] > kStretch) return 0;
    int row = 0;
    for (int i = 0; i < kOperands; ++i) {
      const std::int64_t down = walk_.strides[1][i];
      if (down == operands_[i].stride * walk_.sizes[0]) continue;
      if (i == 0 || down != 0 || row != 0) return 0;
      row = i;
    }
    return row;
  }

  // With that row laid out several times, the loop goes on in whole cache lines from one row to the next.
  void run_across_rows(int row, std::int64_t begin, std::int64_t end) const {
    const std::int64_t length = walk_.sizes[0];
    const std::int64_t width = operands_[row].width;
    alignas(64) std::byte repeated[3 * kStretch * sizeof(double)];
    for (std::int64_t first = 0; first < kStretch + length; first += length)
      simd::arrays().copy(repeated + first * width, operands_[row].first, length * width);
    for (std::int64_t count = 0; begin < end; begin += count) {
      const auto place = [&](int i) {
        return i == row ? repeated + begin % length * width : operands_[i].at(begin * operands_[i].stride);
      };
      const void* const in[] = {place(1), place(2), place(3)};
      count = std::min(kStretch - misalignment(place(0), operands_[0].width), end - begin);
      loop_(place(0), in, count);
    }
  }

  // Several runs at a time use all of each cache line of a transposed input.
  void run_by_tiles(std::int64_t begin, std::int64_t end) const {
    constexpr std::int64_t kRows = 16;
    constexpr std::int64_t kColumns = 256;
    constexpr std::int64_t kPitch = kColumns + 16;  // so that the rows do not evict each other
    alignas(64) std::byte tiles[kMostInputs][kRows * kPitch * sizeof(double)];
    const Steps down = walk_.strides[1];
    const auto run_tile = [&](const Steps& at, std::int64_t top, std::int64_t left, std::int64_t rows,
                              std::int64_t count) {
      const auto place = [&](int i, std::int64_t row) {
        return operands_[i].at(at[i] + (top + row) * down[i] + left * operands_[i].stride);
      };
      for (int i = 1; i < kOperands; ++i) {
        const Operand& input = operands_[i];
        if (!input.is_transposed) continue;
        simd::arrays().move[std::countr_zero(static_cast<std::uint64_t>(input.width))](
            {tiles[i - 1], place(i, 0), rows, count, kPitch, 1, 1, input.stride});
      }
      for (std::int64_t row = 0; row < rows; ++row) {
        const auto input = [&](int i) {
          return operands_[i].is_transposed ? tiles[i - 1] + row * kPitch * operands_[i].width : place(i, row);
        };
        const void* const in[] = {input(1), input(2), input(3)};
        loop_(place(0, row), in, count);
      }
    };
    walk_.for_each_plane(begin, end - begin,
                         [&](const Steps& at, std::int64_t /*done*/, std::int64_t rows, std::int64_t length) {
                           for (std::int64_t top = 0; top < rows; top += kRows) {
                             for (std::int64_t left = 0; left < length; left += kColumns)
                               run_tile(at, top, left, std::min(kRows, rows - top), std::min(kColumns, length - left));
                           }
                         });
  }

  const Walk<kOperands>& walk_;
  simd::Loop loop_;
  Operand operands_[kOperands];
  bool is_direct_ = true;
  bool by_tiles_ = false;
  bool streams_ = false;
};

}  // namespace

void run_long_runs(const KernelCall& call, const Choice& choice, const Walk<kOperands>& walk) {
  const bool on_bytes = size_of(choice.dtypes[0]) == 1 && size_of(choice.dtypes[call.inputs.size()]) == 1;
  parallel_for(call.outputs[0].numel(), on_bytes ? 2 * kGrain : choice.grain, Runs(call, choice, walk));
}

}  // namespace reel::cpu::pointwise
