// The `reel` program. It stays light: what needs LLVM is a companion program.
#include <reel/core/error.h>
#include <reel/repl/commands/internal/commands.h>
#include <reel/repl/internal/installation.h>
#include <reel/runtime/info.h>

#include <CLI/CLI.hpp>
#include <exception>
#include <filesystem>
#include <iostream>
#include <string>

namespace {

[[noreturn]] void start_repl() {
  const std::string obstacle = reel::repl::why_no_repl();
  if (!obstacle.empty()) throw reel::Error("this build has no REPL: " + obstacle + "\nSee `reel --help` for the rest.");
  reel::repl::become_companion("reel-repl", {});
}

[[noreturn]] void start_jupyter(const std::string& action, const std::string& argument) {
  if (!std::filesystem::exists(reel::repl::installation().companions / "reel-jupyter")) {
    throw reel::Error("this build has no Jupyter kernel, which needs the REPL and xeus 2.4 (Debian's xeus-dev)");
  }
  reel::repl::become_companion("reel-jupyter", {action, argument});
}

// Those after `reel run FILE` are the program's, whatever they look like.
int count_own_arguments(int argc, char** argv) {
  if (argc < 4 || std::string(argv[1]) != "run") return argc;
  return std::string(argv[2]) == "--" ? 4 : 3;
}

}  // namespace

int main(int argc, char** argv) {
  CLI::App app("Deep learning in C++. With no subcommand, reel runs the C++ that you type or pipe in.", "reel");
  app.set_version_flag("--version", "reel " REEL_VERSION_TEXT);
  app.require_subcommand(0, 1);
  int status = 0;

  const int own = count_own_arguments(argc, argv);
  std::string file;
  CLI::App* run = app.add_subcommand("run", "Compile and run a C++ file. What follows its name goes to the program.");
  run->add_option("FILE", file, "The source; CXX, CXXFLAGS and LDFLAGS choose the compiler and add flags")->required();
  run->callback([&] { status = reel::repl::run_program(file, {argv + own, argv + argc}); });
  app.add_subcommand("info", "Show the version, SIMD target, BLAS kernel, threads, devices and optional parts.")
      ->callback([] { std::cout << reel::info(); });
  CLI::App* inspect = app.add_subcommand("inspect", "List what a checkpoint, model, array or graph holds.");
  inspect->add_option("FILE", file, "A safetensors, npy, npz, GGUF, IDX, graph or ONNX file")->required();
  inspect->callback([&] { status = reel::repl::inspect_file(file); });

  std::string prefix;
  CLI::App* jupyter = app.add_subcommand("jupyter", "Use reel in Jupyter's notebooks.")->require_subcommand(1);
  CLI::App* install = jupyter->add_subcommand("install", "Tell Jupyter of this reel's kernel.");
  install->add_option("--prefix", prefix, "Install in PREFIX/share/jupyter, instead of the user's own folder");
  install->callback([&] { start_jupyter("install", prefix); });
  CLI::App* kernel = jupyter->add_subcommand("kernel", "Run the kernel, as Jupyter does.")->allow_extras();
  kernel->add_option("FILE", file, "Jupyter's connection file")->required();
  kernel->callback([&] { start_jupyter("kernel", file); });

  try {
    app.parse(own, argv);
    if (app.get_subcommands().empty()) start_repl();
  } catch (const CLI::ParseError& error) {
    status = app.exit(error) == 0 ? 0 : 2;
  } catch (const std::exception& error) {
    std::cerr << "reel: " << error.what() << '\n';
    status = 1;
  }
  return status;
}
