// What is fuzzed. scripts/fuzz gives each target to libFuzzer, and the test `fuzz` runs each over its seeds.
#pragma once

#include <cstddef>
#include <functional>
#include <random>
#include <string>
#include <vector>

namespace reel::test::fuzz {

using Bytes = std::string;

/// What a target changes an input with.
struct Mutator {
  std::minstd_rand random;
  /// libFuzzer's own changes, which know nothing of the format.
  std::function<void(Bytes&)> blindly;

  std::size_t below(std::size_t count) { return random() % count; }
  bool one_in(std::size_t count) { return below(count) == 0; }
  template <class List>
  auto& pick(List& list) {
    return list[below(std::size(list))];
  }
};

struct Target {
  std::string name;
  /// Whether reel took the input. It may also refuse it with a reel::Error; any exception that escapes is a finding.
  bool (*run)(const Bytes&);
  std::vector<Bytes> (*seeds)();
  std::vector<std::string> dictionary = {};
  /// Keeps up what blind changes would break, such as lengths, checksums and syntax.
  void (*mutate)(Bytes&, Mutator&) = [](Bytes& input, Mutator& mutator) { mutator.blindly(input); };
};

Target safetensors_target();
Target npy_target();
Target npz_target();
Target idx_target();
Target gguf_target();
Target csv_target();
Target einsum_target();
Target graph_target();
Target onnx_target();
Target model_target();
Target checkpoint_target();

/// Those that this build has the libraries for.
inline std::vector<Target> all_targets() {
  return {
      safetensors_target(), npy_target(),   idx_target(),   gguf_target(),       csv_target(),
      einsum_target(),      graph_target(), model_target(), checkpoint_target(),
#ifdef REEL_HAS_ZIP
      npz_target(),
#endif
#ifdef REEL_HAS_ONNX
      onnx_target(),
#endif
  };
}

}  // namespace reel::test::fuzz
