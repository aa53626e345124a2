#pragma once

#include <exception>
#include <string>

namespace reel {

/// The base of everything that reel throws.
class Error : public std::exception {
 public:
  explicit Error(std::string message);
  /// The message, with its context.
  const char* what() const noexcept override;

  /// Adds a line that says where the error arose, such as a layer's path.
  void add_context(const std::string& line);

 private:
  std::string message_;
};

/// Sizes, ranks or axes that do not fit the op.
class ShapeError : public Error {
 public:
  using Error::Error;
};

/// A dtype that the op does not take.
class DTypeError : public Error {
 public:
  using Error::Error;
};

/// A device that is missing, or tensors on different devices.
class DeviceError : public Error {
 public:
  using Error::Error;
};

/// An index or a class label out of range.
class IndexError : public Error {
 public:
  using Error::Error;
};

/// An argument or option with a value that makes no sense.
class ValueError : public Error {
 public:
  using Error::Error;
};

/// A gradient that cannot be computed rightly.
class GradientError : public Error {
 public:
  using Error::Error;
};

/// A file that cannot be read, written or fetched.
class IOError : public Error {
 public:
  using Error::Error;
};

/// Memory that cannot be had.
class MemoryError : public Error {
 public:
  using Error::Error;
};

/// A value was needed from a tensor that has only a shape, or from a symbolic dim.
class NoDataError : public Error {
 public:
  using Error::Error;
};

}  // namespace reel
