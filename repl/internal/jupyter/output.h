#pragma once

#include <reel/core/terminal.h>

#include <sys/types.h>

#include <array>
#include <cstddef>
#include <functional>
#include <nlohmann/json.hpp>
#include <string>

namespace reel::repl::jupyter {

/// Takes over the process's standard output and error, as descriptors, so that it catches C, C++ and child processes
/// alike. It turns what they write, and pictures, into Jupyter's messages.
class Output : public FrontEnd {
 public:
  using Publish = std::function<void(const char* type, nlohmann::json content)>;

  Output();
  Output(const Output&) = delete;
  Output& operator=(const Output&) = delete;
  /// Puts the descriptors back.
  ~Output() override;

  Terminal terminal() const override;
  /// Waits until `forward` has taken the picture, so that later text comes after it.
  void display(const std::string& type, const std::string& content, const std::string& plain_text) override;

  /// Ends a wait in `forward`. Any thread may call it.
  void wake() const;
  /// Waits for a picture or for `wake`, but no longer than given, and then publishes all that has come.
  void forward(const Publish& publish, int milliseconds = 0);
  /// Sends what has come on standard error to where that led before, which is Jupyter's log.
  void log_errors();

 private:
  struct Stream {
    const char* name;
    int descriptor;
    int original = -1;
    int pipe = -1;
    std::string unfinished = {};  // the first bytes of a character
    std::size_t column = 0;
    std::size_t line_length = 0;

    std::string take_bytes() const;
    std::string take_text();
  };

  std::array<Stream, 2> streams_;
  std::array<int, 2> pictures_ = {};  // a pipe of pointers, which needs no lock that a stopped thread could keep
  pid_t process_;
};

}  // namespace reel::repl::jupyter
