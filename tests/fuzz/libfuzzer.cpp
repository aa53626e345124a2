// The program that scripts/fuzz runs. Beside libFuzzer's own options, which have one dash, it takes:
//
//     --target=NAME   what to fuzz; without it, the names are listed
//     --write=FOLDER  only writes the target's seeds and its dictionary there
#include <reel/core/ops/random.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <iomanip>
#include <iostream>
#include <optional>
#include <span>
#include <sstream>

#include "tests/fuzz/target.h"
#include "tests/io/bytes.h"

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names
extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t most);

namespace reel::test::fuzz {
namespace {

std::optional<Target> chosen;

void write_seeds(const std::string& folder) {
  int count = 0;
  for (const Bytes& seed : chosen->seeds()) write_file(folder + "/seeds/" + std::to_string(count++), seed);
  std::ostringstream words;
  for (const std::string& word : chosen->dictionary) {
    words << '"' << std::hex << std::setfill('0');
    for (const unsigned char byte : word) words << "\\x" << std::setw(2) << int{byte};
    words << "\"\n";
  }
  write_file(folder + "/dictionary", words.str());
}

void mutate_blindly(Bytes& bytes) {
  constexpr std::size_t kMostGrowth = 64;
  const std::size_t size = bytes.size();
  bytes.resize(size + kMostGrowth);
  bytes.resize(LLVMFuzzerMutate(reinterpret_cast<std::uint8_t*>(bytes.data()), size, bytes.size()));
}

}  // namespace

// NOLINTNEXTLINE(readability-non-const-parameter)
extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  const auto option = [&](const std::string& start) -> std::string {
    for (const std::string argument : std::span(*arguments, *count)) {
      if (argument.starts_with(start)) return argument.substr(start.size());
    }
    return "";
  };
  const std::string name = option("--target=");
  for (const Target& target : all_targets()) {
    if (name.empty()) std::cout << target.name << '\n';
    if (name == target.name) chosen = target;
  }
  const std::string folder = option("--write=");
  if (chosen && folder.empty()) return 0;
  if (chosen) write_seeds(folder);
  if (!chosen && !name.empty()) std::cerr << "There is no target named " << name << ".\n";
  std::exit(chosen || name.empty() ? 0 : 2);  // NOLINT(concurrency-mt-unsafe): there is one thread
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  manual_seed(0);
  chosen->run({data, size});
  return 0;
}

extern "C" std::size_t LLVMFuzzerCustomMutator(char* data, std::size_t size, std::size_t most, unsigned seed) {
  Bytes input(data, size);
  Mutator mutator{std::minstd_rand(seed), mutate_blindly};
  chosen->mutate(input, mutator);
  return input.copy(data, most);
}
// NOLINTEND(readability-identifier-naming)

}  // namespace reel::test::fuzz
