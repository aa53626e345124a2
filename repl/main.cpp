// The `reel` program. It stays light: what needs LLVM is a companion program.
#include <reel/core/error.h>
#include <reel/repl/internal/installation.h>

#include <CLI/CLI.hpp>
#include <exception>
#include <iostream>
#include <string>

namespace {

[[noreturn]] void start_repl() {
  const std::string obstacle = reel::repl::why_no_repl();
  if (!obstacle.empty()) throw reel::Error("this build has no REPL: " + obstacle + "\nSee `reel --help` for the rest.");
  reel::repl::become_companion("reel-repl", {});
}

}  // namespace

int main(int argc, char** argv) {
  CLI::App app("Deep learning in C++. With no subcommand, reel runs the C++ that you type or pipe in.", "reel");
  app.set_version_flag("--version", "reel " REEL_VERSION_TEXT);
  app.require_subcommand(0, 1);
  int status = 0;
  try {
    app.parse(argc, argv);
    if (app.get_subcommands().empty()) start_repl();
  } catch (const CLI::ParseError& error) {
    status = app.exit(error) == 0 ? 0 : 2;
  } catch (const std::exception& error) {
    std::cerr << "reel: " << error.what() << '\n';
    status = 1;
  }
  return status;
}
