// ONNX's own node tests. Each passes or is refused by name.
#include <reel/core/internal/fail.h>
#include <reel/graph/session.h>
#include <reel/io/internal/onnx/model.h>
#include <reel/io/onnx.h>

#include <algorithm>
#include <filesystem>

#include "tests/onnx/wire.h"
#include "tests/support/checks.h"

namespace reel::test {
namespace {

namespace fs = std::filesystem;

bool names_its_cause(const std::string& text) {
  constexpr const char* kCauses[] = {"does not import the op", "the attribute '", "has the type", "is not a tensor",
                                     "Dropout in training_mode"};
  return std::ranges::any_of(kCauses, [&](const char* cause) { return text.find(cause) != std::string::npos; });
}

TEST(OnnxNodeTests, PassOrAreRefusedByName) {
  if (!fs::exists(REEL_ONNX_CASES)) GTEST_SKIP() << "run through ctest, with onnx-node-1.22.tar.xz in REEL_TEST_DATA";
  const TemporaryFolder scratch;
  int passed = 0;
  for (const fs::path& folder : fs::directory_iterator(REEL_ONNX_CASES "/node")) {
    SCOPED_TRACE(folder.filename().string());
    const auto stored = [&](const char* kind, std::size_t i) {
      const std::string tensor = bytes_of(folder / "test_data_set_0" / message(kind, "_", i, ".pb"));
      fs::remove(scratch / "tensor");  // overwriting would wait for the disk
      return io::onnx::read_model(written(scratch / "tensor", model_of_tensor(tensor)), [](const auto& /*model*/) {})
          .initializers.at("w");
    };
    try {
      const graph::Session session(io::load_onnx(folder / "model.onnx"));
      TensorDict inputs;
      for (const graph::Port& port : session.inputs()) inputs.set(port.name, stored("input", inputs.size()));
      for (int run = 0; run < 2; ++run) {  // the second replays a plan
        std::size_t i = 0;
        for (const auto& [name, got] : session.run(inputs)) {
          const Tensor want = stored("output", i++);
          EXPECT_EQ(got.dtype(), want.dtype());
          EXPECT_TRUE(is_floating(want.dtype()) ? near(got, want, 1e-3, 1e-7) : identical(got, want)) << name;
        }
      }
      ++passed;
    } catch (const Error& error) {
      EXPECT_TRUE(names_its_cause(error.what())) << error.what();
    }
  }
  EXPECT_GE(passed, 630);
}

}  // namespace
}  // namespace reel::test
