// Trains on the CPU, and fails if that has mapped a library which only another device, a download or a file needs.
#include <reel/reel.h>

#include <fstream>
#include <iostream>
#include <set>
#include <string>

using namespace reel;

int main() {
  nn::Sequential model{nn::Conv2D(2, 3), nn::ReLU(), nn::Flatten(), nn::Dense(3)};
  model.compile(optim::Adam({.lr = 0.01}), nn::CrossEntropy());
  model.fit(rand({8, 1, 6, 6}), randint(3, {8}), {.epochs = 1, .verbose = false});

  std::set<std::string> mapped;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) mapped.insert(line.substr(line.rfind('/') + 1));

  bool saw_blas = false;
  int unwanted = 0;
  for (const std::string& name : mapped) {
    saw_blas |= name.starts_with("libopenblas");
    for (const char* start : {"libcurl", "libcuda", "libcublas", "libcudnn", "libnvrtc", "libOpenCL", "libpocl",
                              "libclblast", "libLLVM", "libclang", "libmpi", "libprotobuf", "libzip", "libstb"}) {
      if (!name.starts_with(start)) continue;
      std::cerr << name << " is mapped\n";
      ++unwanted;
    }
  }
  if (!saw_blas) std::cerr << "OpenBLAS is not among the libraries, so the list was misread\n";
  return saw_blas && unwanted == 0 ? 0 : 1;
}
