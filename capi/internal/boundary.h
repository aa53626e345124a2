// What every function of the C ABI does at its edge: check pointers, and turn exceptions into codes.
#pragma once

#include <reel/core/error.h>
#include <reel/reel_c.h>

#include <cstddef>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>

namespace reel::capi::detail {

/// An error that only the C ABI has.
class Refusal : public Error {
 public:
  Refusal(reel_status status, std::string message) : Error(std::move(message)), status_(status) {}
  reel_status status() const { return status_; }

 private:
  reel_status status_;
};

/// The parts of a message.
using Words = std::initializer_list<std::string_view>;
std::string joined(Words words);
[[noreturn]] void refuse(Words words, reel_status status = REEL_ERROR_ARGUMENT);

/// In a catch block: keeps the exception's message for this thread, and gives its code.
reel_status report(const char* function) noexcept;

template <class Body>
reel_status guarded(const char* function, const Body& body) noexcept {
  try {
    body();
    return REEL_OK;
  } catch (...) {
    return report(function);
  }
}

template <class T>
T* not_null(T* pointer, const char* name) {
  if (pointer == nullptr) refuse({"'", name, "' is NULL"});
  return pointer;
}

/// Where a pointer is to be given. It is null until then.
template <class T>
T*& cleared(T** place, const char* name) {
  return *not_null(place, name) = nullptr;
}

void expect_array(const void* first, std::size_t count, const char* name);

template <class T>
std::span<T> array_of(T* first, std::size_t count, const char* name) {
  expect_array(first, count, name);
  return {first, count};
}

/// Sets `*count` to `needed`, and refuses a smaller capacity.
void expect_room(std::size_t needed, std::size_t capacity, std::size_t& count);
void expect_index(std::size_t index, std::size_t count, const char* items);

}  // namespace reel::capi::detail
