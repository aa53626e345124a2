#pragma once

#include <reel/repl/internal/engine.h>

#include <memory>
#include <optional>
#include <string>

namespace reel::repl {

/// Lets the user edit an input of any number of lines in a terminal, with history and completion.
class Editor {
 public:
  Editor(Engine& engine, bool color);
  ~Editor();

  /// Nothing at the end of the input.
  std::optional<std::string> read();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace reel::repl
