// A size that overflows, or that no machine has the memory for, is a reel::Error.
#include <reel/core/core.h>
#include <reel/graph/session.h>
#include <reel/nn/nn.h>

#include "tests/memory/heap.h"
#include "tests/support/checks.h"

namespace reel::test {
namespace {

using N = std::int64_t;

Tensor repeated(const Shape& shape) { return ones({}).expand(shape); }
Tensor image() { return ones({1, 1, 4, 4}); }

#define CASE(...) {#__VA_ARGS__, [](N n) { __VA_ARGS__; }}

constexpr std::pair<const char*, void (*)(N)> kCases[] = {
    CASE(empty({n})),
    CASE(zeros({n, n})),
    CASE(ones({n, 4, 4}, {.dtype = float64})),
    CASE(arange(n)),
    CASE(arange(-n, n)),
    CASE(arange(0.0, 1.0, 1.0 / n)),
    CASE(linspace(0, 1, n)),
    CASE(eye(n)),
    CASE(randn({n})),
    CASE(randperm(n)),
    CASE(one_hot(arange(4), n)),
    CASE(multinomial(ones({4}), n, true)),
    CASE(repeated({n}) + 1),
    CASE(repeated({n, 1}) * repeated({n})),
    CASE(repeated({n}).to_vector<bool>()),
    CASE(repeated({n}).to_vector<double>()),
    CASE(sum(repeated({n, 2}), 1)),
    CASE(sum(ones({n, 0}), 1)),
    CASE(cumsum(repeated({n}), 0)),
    CASE(sort(repeated({n}))),
    CASE(topk(repeated({n}), n)),
    CASE(median(repeated({n}))),
    CASE(unique(repeated({n}))),
    CASE(cat({repeated({n}), repeated({n}), repeated({n})})),
    CASE(unbind(repeated({n}))),
    CASE(split(repeated({n}), 1)),
    CASE(chunk(ones({0}), n)),
    CASE(tile(ones({4}), {n})),
    CASE(repeat_interleave(ones({4}), n)),
    CASE(repeat_interleave(ones({4}), full({4}, n))),
    CASE(pad(ones({4}), {n, n})),
    CASE(pad(image(), {n, n}, {.mode = PadMode::replicate})),
    CASE(diag(ones({4}), n)),
    CASE(interpolate(image(), {.scale_factor = static_cast<double>(n)})),
    CASE(interpolate(image(), {.size = {n, 4}, .mode = Interpolation::cubic})),
    CASE(matmul(ones({n, 0}), ones({0, 4}))),
    CASE(einsum("i,j->ij", {repeated({n}), ones({4})})),
    CASE(linalg::inv(repeated({n, 2, 2}))),
    CASE(conv2d(image(), image(), {}, {.padding = n})),
    CASE(conv2d(image(), image(), {}, {.padding = {n, 0}})),
    CASE(conv2d(image(), image(), {}, {.dilation = n})),
    CASE(conv_transpose2d(image(), image(), {}, {.stride = n})),
    CASE(nn::Dense(n).build(ones({1, 4}))),
    CASE(nn::Dense(4).build({1, n})),
    CASE(nn::Conv2D(4, n).build({1, 1, n, n})),
    CASE(nn::LSTM(n).build(ones({1, 1, 4}))),
    CASE((void)nn::Embedding(n, 4)),
    CASE(nn::TransformerBlock(1, n)(ones({1, 1, 4}))),
    CASE(nn::Flatten().predict(repeated({n, 2}), {.batch_size = n})),
    CASE(*data::DataLoader(data::TensorDataset(repeated({n})), {.shuffle = true}).begin()),
    CASE(graph::Graph g; g.output("y", g.input("x", {Dim("n")}) * 2); graph::Session(g).run({{"x", repeated({n})}})),
};

TEST(HugeSizes, AreErrorsThatLeaveTheLibraryWorking) {
  for (const auto& [text, action] : kCases) {
    // Past the address space, at the limit of a tensor, and where sums and products wrap around.
    for (const N n : {N{1} << 50, (N{1} << 60) - 1, N{1} << 62, INT64_MAX}) {
      const auto refused = [&, run = action] { return static_cast<bool>(throws([&] { run(n); })); };
      EXPECT_TRUE(refused()) << text << " with n = " << n << ": " << throws([&, run = action] { run(n); }).message();
      const std::int64_t before = live_bytes();
      refused();
      const std::int64_t after = live_bytes();
      EXPECT_LE(after, before) << text << " with n = " << n;
    }
  }
  EXPECT_EQ(sum(ones({5000}) + 1).item<float>(), 10000);
}

}  // namespace
}  // namespace reel::test
