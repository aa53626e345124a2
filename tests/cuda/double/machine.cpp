#include "tests/cuda/double/machine.h"

#include <reel/core/internal/half.h>

#include <bit>
#include <cstdio>
#include <cstdlib>

namespace reel::test::fake {

Controls& controls() {
  static auto* const state = new Controls;
  return *state;
}

std::recursive_mutex& mutex() {
  static auto* const lock = new std::recursive_mutex;
  return *lock;
}

int enter(const char* function) {
  ++controls().calls[function];
  const auto failure = controls().failures.find(function);
  return failure != controls().failures.end() && failure->second.times-- > 0 ? failure->second.status : 0;
}

void require(bool holds, const char* rule) {
  if (holds) return;
  std::fprintf(stderr, "A rule of CUDA is broken: %s\n", rule);
  std::abort();
}

bool is_current(CUstream stream) {
  require(stream != nullptr, "work goes to reel's stream, with which the default stream is not ordered");
  require(stream->context != nullptr, "a stream is not used after it is destroyed");
  require(stream->capturer == std::thread::id() || stream->capturer == std::this_thread::get_id(),
          "no other thread's work ends up in a graph");
  return stream->context == current_context();
}

char* resolve(CUcontext context, const void* address, std::size_t bytes) {
  const auto start = reinterpret_cast<CUdeviceptr>(address);
  auto found = context->blocks.upper_bound(start);
  require(found != context->blocks.begin() && start + bytes <= std::prev(found)->first + std::prev(found)->second.bytes,
          "work touches only live memory of its own device");
  --found;
  return found->second.memory + (start - found->first);
}

Numbers::Numbers(CUcontext context, const void* address, DType dtype, std::int64_t span)
    : memory_(resolve(context, address, span * size_of(dtype))), dtype_(dtype), span_(span) {}

std::vector<double> Numbers::read(bool as_tf32) const {
  std::vector<double> values(span_);
  for (std::int64_t i = 0; i < span_; ++i) {
    if (dtype_ == float64) values[i] = reinterpret_cast<double*>(memory_)[i];
    if (dtype_ == float16) values[i] = static_cast<float>(reinterpret_cast<detail::Float16*>(memory_)[i]);
    if (dtype_ == bfloat16) values[i] = static_cast<float>(reinterpret_cast<detail::BFloat16*>(memory_)[i]);
    if (dtype_ == float32) {
      values[i] = std::bit_cast<float>(reinterpret_cast<std::uint32_t*>(memory_)[i] & (as_tf32 ? ~0x1fffU : ~0U));
    }
  }
  return values;
}

void Numbers::write(std::int64_t i, double value) const {
  const auto narrow = static_cast<float>(value);
  if (dtype_ == float64) reinterpret_cast<double*>(memory_)[i] = value;
  if (dtype_ == float32) reinterpret_cast<float*>(memory_)[i] = narrow;
  if (dtype_ == float16) reinterpret_cast<detail::Float16*>(memory_)[i] = detail::Float16(narrow);
  if (dtype_ == bfloat16) reinterpret_cast<detail::BFloat16*>(memory_)[i] = detail::BFloat16(narrow);
}

}  // namespace reel::test::fake

reel::test::fake::Controls* fake_cuda_controls() { return &reel::test::fake::controls(); }
