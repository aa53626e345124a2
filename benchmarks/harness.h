// The timing method and the command line, which reel's workloads share with each peer's.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <functional>
#include <string>
#include <vector>

#include "serve.h"

namespace harness {

struct Workload {
  std::string name;
  std::function<Step()> make;
};

struct Library {
  std::function<void(int threads)> set_up;
  /// Called before each workload is made.
  std::function<void()> reseed;
  std::function<std::string()> describe;
  std::vector<Workload> workloads;
  /// Finishes the work that steps have queued on a GPU.
  std::function<void()> wait = [] {};
};

/// Median time of one call, over nine rounds of about 0.1 s each.
inline double median_microseconds(const Step& step, const std::function<void()>& wait) {
  const auto time = [&](long calls) { return mean_microseconds(step, calls, wait); };
  time(3);
  const long calls = std::max(2L, static_cast<long>(1e5 / time(5)));
  std::vector<double> rounds(9);
  for (double& round : rounds) round = time(calls);
  std::ranges::sort(rounds);
  return rounds[4];
}

/// Removes the first argument and returns its value; 0 unless it is a positive number.
inline int take_count(std::vector<std::string>& arguments) {
  if (arguments.empty()) return 0;
  const std::string text = arguments.front();
  arguments.erase(arguments.begin());
  int count = 0;
  const char* end = text.data() + text.size();
  return std::from_chars(text.data(), end, count).ptr == end ? std::max(count, 0) : 0;
}

inline int usage(const char* program, const Library& library) {
  std::fprintf(stderr,
               "Usage: %s [--steps N | --describe | --serve] THREADS [NAME...]\n"
               "Prints \"NAME MICROSECONDS\" for one step of each named workload, or of all.\n"
               "  --steps N   run N steps of each and print nothing, for a profiler\n"
               "  --describe  print the library and the hardware\n"
               "  --serve     answer the requests of scripts/bench\n"
               "Workloads:",
               program);
  for (const Workload& workload : library.workloads) std::fprintf(stderr, " %s", workload.name.c_str());
  std::fputc('\n', stderr);
  return 2;
}

inline int serve_workloads(const Library& library) {
  std::vector<std::string> names;
  names.reserve(library.workloads.size());
  for (const Workload& workload : library.workloads) names.push_back(workload.name);
  return serve(library.describe(), names, [&](const std::string& name) -> Case {
    library.reseed();
    return {library.workloads.at(std::ranges::find(names, name) - names.begin()).make()};
  });
}

/// A benchmark program's whole `main`.
inline int run(int argc, char** argv, const Library& library) {
  std::vector<std::string> arguments(argv + 1, argv + argc);
  const std::string mode = argc > 1 ? argv[1] : "";
  if (mode == "--steps" || mode == "--describe" || mode == "--serve") arguments.erase(arguments.begin());
  const int steps = mode == "--steps" ? take_count(arguments) : 1;
  const int threads = take_count(arguments);
  if (steps == 0 || threads == 0) return usage(argv[0], library);

  std::vector<Workload> chosen = arguments.empty() ? library.workloads : std::vector<Workload>();
  for (const std::string& name : arguments) {
    const auto found = std::ranges::find(library.workloads, name, &Workload::name);
    if (found == library.workloads.end()) return usage(argv[0], library);
    chosen.push_back(*found);
  }

  library.set_up(threads);
  if (mode == "--describe") {
    std::puts(library.describe().c_str());
    return 0;
  }
  if (mode == "--serve") return serve_workloads(library);
  for (const auto& [name, make] : chosen) {
    library.reseed();
    const Step step = make();
    if (mode == "--steps") {
      for (int i = 0; i < steps; ++i) step();
    } else {
      std::printf("%s %.4f\n", name.c_str(), median_microseconds(step, library.wait));
    }
  }
  return 0;
}

}  // namespace harness
