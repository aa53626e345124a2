// The floating-point control register of the calling thread.
#pragma once

#include <cstdint>

namespace reel::cpu {

#ifdef __x86_64__
inline constexpr std::uint64_t kFlushDenormals = 0x8040;  // in results, and in operands
inline std::uint64_t float_mode() { return __builtin_ia32_stmxcsr(); }
inline void set_float_mode(std::uint64_t mode) { __builtin_ia32_ldmxcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
inline constexpr std::uint64_t kFlushDenormals = 1U << 24;
inline std::uint64_t float_mode() {
  std::uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
inline void set_float_mode(std::uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#else
inline constexpr std::uint64_t kFlushDenormals = 0;
inline std::uint64_t float_mode() { return 0; }
inline void set_float_mode(std::uint64_t /*mode*/) {}
#endif

/// Sets the mode until the end of the scope.
class FloatMode {
 public:
  explicit FloatMode(std::uint64_t mode) { set_float_mode(mode); }
  FloatMode(const FloatMode&) = delete;
  FloatMode& operator=(const FloatMode&) = delete;
  ~FloatMode() { set_float_mode(previous_); }

 private:
  std::uint64_t previous_ = float_mode();
};

/// Treats denormals as zero until the end of the scope. Some processors take a hundred times longer over them, and
/// optimizer moments and tiny probabilities decay into them as training goes on.
class FlushDenormals : public FloatMode {
 public:
  FlushDenormals() : FloatMode(float_mode() | kFlushDenormals) {}
};

}  // namespace reel::cpu
