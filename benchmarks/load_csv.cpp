// Loads a CSV file, and prints the seconds, the megabytes by which the peak rose, and the sum of all its numbers.
#include <reel/core/ops/reductions.h>
#include <reel/io/csv.h>

#include <chrono>
#include <fstream>
#include <iostream>

namespace {

double peak_megabytes() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != "VmHWM:";) {
  }
  double kibibytes = 0;
  status >> kibibytes;
  return kibibytes * 1024 / 1e6;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "Usage: load_csv FILE\n";
    return 2;
  }
  const double before = peak_megabytes();
  const auto start = std::chrono::steady_clock::now();
  const reel::io::Table table = reel::io::load_csv(argv[1]);
  const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
  std::cout.precision(17);
  std::cout << took.count() << ' ' << peak_megabytes() - before << ' ';
  std::cout << sum(table.to_tensor(table.numeric_columns(), reel::float64)).item<double>() << '\n';
}
