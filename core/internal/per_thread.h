#pragma once

#include <utility>

namespace reel::detail {

/// This thread's one T. A plain thread_local would be gone in an atexit handler, or in the destructor of a global; this
/// is then made anew, and never freed.
template <class T>
T& per_thread() {
  static constinit thread_local T* value = nullptr;
  struct Owner {
    ~Owner() { delete std::exchange(value, nullptr); }
  };
  if (value == nullptr) [[unlikely]] {
    value = new T;
    static thread_local const Owner owner;
  }
  return *value;
}

}  // namespace reel::detail
