#include <reel/core/error.h>

#include <utility>

namespace reel {

Error::Error(std::string message) : message_(std::move(message)) {}

const char* Error::what() const noexcept { return message_.c_str(); }

void Error::add_context(const std::string& line) { message_ += "\n  " + line; }

}  // namespace reel
