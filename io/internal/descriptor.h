#pragma once

#include <unistd.h>

#include <cerrno>
#include <string>
#include <system_error>
#include <utility>

namespace reel::io {

/// Owns an open file's number; -1 stands for none.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { reset(); }

  int get() const { return number_; }
  bool is_open() const { return number_ >= 0; }
  int release() { return std::exchange(number_, -1); }
  void reset(int number = -1) {
    if (is_open()) ::close(number_);
    number_ = number;
  }

 private:
  int number_;
};

/// Why the last system call failed, in words.
inline std::string system_reason() { return std::generic_category().message(errno); }

}  // namespace reel::io
