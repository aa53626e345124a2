// Lets scripts/bench time programs by turns without starting them again. A program first prints a line that describes
// it, and then answers each line of its standard input with one:
//
//   list             the names that it knows, if they can be listed
//   make NAME        prepares a step, and gives numbers that show what it computes, if any
//   time NAME CALLS  the mean microseconds of that many steps
//   drop             frees all steps
#pragma once

#include <chrono>
#include <cstdio>
#include <functional>
#include <iostream>
#include <map>
#include <string>
#include <vector>

namespace harness {

using Step = std::function<void()>;

struct Case {
  Step step;
  std::vector<double> evidence = {};
};

inline double mean_microseconds(const Step& step, long calls, const std::function<void()>& wait = [] {}) {
  using Clock = std::chrono::steady_clock;
  const auto start = Clock::now();
  for (long i = 0; i < calls; ++i) step();
  wait();
  return std::chrono::duration<double, std::micro>(Clock::now() - start).count() / static_cast<double>(calls);
}

/// Returns the program's exit status.
inline int serve(const std::string& description, const std::vector<std::string>& names,
                 const std::function<Case(const std::string&)>& make) {
  std::map<std::string, Step> steps;
  std::cout.precision(9);
  std::cout << description << '\n' << std::flush;
  for (std::string request; std::cin >> request; std::cout << '\n' << std::flush) {
    std::string name;
    long calls = 0;
    if (request == "list") {
      for (const std::string& each : names) std::cout << each << ' ';
    } else if (request == "make" && std::cin >> name) {
      const Case made = make(name);
      steps[name] = made.step;
      for (const double value : made.evidence) std::cout << value << ' ';
    } else if (request == "time" && std::cin >> name >> calls && steps.contains(name) && calls > 0) {
      std::cout << mean_microseconds(steps[name], calls);
    } else if (request == "drop") {
      steps.clear();
    } else {
      std::fprintf(stderr, "bad request: %s %s\n", request.c_str(), name.c_str());
      return 2;
    }
  }
  return 0;
}

}  // namespace harness
