#include <reel/capi/internal/boundary.h>

#include <pthread.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <iterator>
#include <new>
#include <optional>
#include <stdexcept>

namespace reel::capi::detail {
namespace {

// Unlike a thread_local string, a key still works in atexit handlers and in the destructors of other languages'
// threads.
std::optional<pthread_key_t> message_key() noexcept {
  static const std::optional<pthread_key_t> key = []() -> std::optional<pthread_key_t> {
    pthread_key_t made{};
    if (pthread_key_create(&made, std::free) != 0) return std::nullopt;
    return made;
  }();
  return key;
}

// With no memory for the message, the thread is left with none.
void keep_message(const char* function, const char* text) noexcept {
  const std::optional<pthread_key_t> key = message_key();
  if (!key) return;
  const std::size_t size = std::strlen(function) + std::strlen(text) + 3;
  char* const message = static_cast<char*>(std::malloc(size));
  if (message != nullptr) std::snprintf(message, size, "%s: %s", function, text);
  void* const earlier = pthread_getspecific(*key);
  std::free(pthread_setspecific(*key, message) == 0 ? earlier : message);
}

template <class Kind>
bool is(const std::exception& error) {
  return dynamic_cast<const Kind*>(&error) != nullptr;
}

reel_status status_of(const std::exception& error) {
  if (const auto* refusal = dynamic_cast<const Refusal*>(&error)) return refusal->status();
  if (is<ValueError>(error)) return REEL_ERROR_VALUE;
  if (is<ShapeError>(error)) return REEL_ERROR_SHAPE;
  if (is<DTypeError>(error)) return REEL_ERROR_DTYPE;
  if (is<DeviceError>(error)) return REEL_ERROR_DEVICE;
  if (is<IndexError>(error)) return REEL_ERROR_INDEX;
  if (is<GradientError>(error)) return REEL_ERROR_GRADIENT;
  if (is<IOError>(error)) return REEL_ERROR_IO;
  if (is<NoDataError>(error)) return REEL_ERROR_NO_DATA;
  if (is<MemoryError>(error) || is<std::bad_alloc>(error) || is<std::length_error>(error)) return REEL_ERROR_MEMORY;
  return REEL_ERROR_OTHER;
}

}  // namespace

std::string joined(Words words) {
  std::string text;
  for (const std::string_view word : words) text += word;
  return text;
}

void refuse(Words words, reel_status status) { throw Refusal(status, joined(words)); }

reel_status report(const char* function) noexcept {
  try {
    throw;
  } catch (const std::exception& error) {
    keep_message(function, error.what());
    return status_of(error);
  } catch (...) {
    keep_message(function, "an exception of an unknown type was thrown");
    return REEL_ERROR_OTHER;
  }
}

void expect_array(const void* first, std::size_t count, const char* name) {
  if (count > 0) not_null(first, name);
  if (count > PTRDIFF_MAX / sizeof(reel_arg)) refuse({"the length of '", name, "' is negative or far too large"});
}

void expect_room(std::size_t needed, std::size_t capacity, std::size_t& count) {
  count = needed;
  if (needed > capacity)
    refuse({"there are ", std::to_string(needed), " items to give, and room for ", std::to_string(capacity)});
}

void expect_index(std::size_t index, std::size_t count, const char* items) {
  if (index < count) return;
  refuse({"the index is ", std::to_string(index), ", but there are ", std::to_string(count), " ", items},
         REEL_ERROR_INDEX);
}

}  // namespace reel::capi::detail

const char* reel_last_error() {
  const std::optional<pthread_key_t> key = reel::capi::detail::message_key();
  const void* const message = key ? pthread_getspecific(*key) : nullptr;
  return message != nullptr ? static_cast<const char*>(message) : "";
}

const char* reel_status_name(reel_status status) {
  static constexpr const char* kNames[] = {"REEL_OK",
                                           "REEL_ERROR_ARGUMENT",
                                           "REEL_ERROR_VALUE",
                                           "REEL_ERROR_SHAPE",
                                           "REEL_ERROR_DTYPE",
                                           "REEL_ERROR_DEVICE",
                                           "REEL_ERROR_INDEX",
                                           "REEL_ERROR_GRADIENT",
                                           "REEL_ERROR_IO",
                                           "REEL_ERROR_MEMORY",
                                           "REEL_ERROR_NO_DATA",
                                           "REEL_ERROR_READ_ONLY",
                                           "REEL_ERROR_VERSION",
                                           "REEL_ERROR_OTHER"};
  return status >= 0 && status < std::ssize(kNames) ? kNames[status] : "an unknown status";
}
