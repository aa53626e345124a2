// The companion behind `reel jupyter`, which has checked the arguments.
#include <reel/repl/internal/jupyter/kernel.h>

#include <exception>
#include <iostream>
#include <string>

int main(int argc, char** argv) {
  const std::string action = argc == 3 ? argv[1] : "";
  try {
    if (action == "kernel") {
      reel::repl::jupyter::serve(argv[2]);
    } else if (action == "install") {
      const std::string folder = reel::repl::jupyter::install(argv[2]);
      std::cout << "Installed the kernel in " << folder << "\nStart `jupyter lab`, and choose \"C++ (reel)\".\n";
    } else {
      std::cerr << "Run this program through `reel jupyter`.\n";
      return 2;
    }
  } catch (const std::exception& error) {
    std::cerr << "reel: " << error.what() << '\n';
    return 1;
  }
  return 0;
}
