// Google Benchmark cases for the CPU's kernels, each with its rate in operations or bytes. They run on one thread
// unless REEL_NUM_THREADS says otherwise.
#include <benchmark/benchmark.h>
#include <reel/reel.h>

#include <cstdlib>
#include <functional>
#include <string>
#include <vector>

using namespace reel;

namespace {

using Sizes = std::vector<std::int64_t>;

struct Work {
  std::function<void()> run;
  std::int64_t multiply_adds = 0;
  std::int64_t bytes = 0;  // the least that must be read and written
};

void add(const std::string& name, const std::vector<Sizes>& cases, const std::function<Work(const Sizes&)>& make) {
  for (const Sizes& sizes : cases) {
    std::string full_name = name;
    for (const std::int64_t size : sizes) full_name += "/" + std::to_string(size);
    const auto measure = [=](benchmark::State& state) {
      const Work work = make(sizes);
      for ([[maybe_unused]] const auto iteration : state) work.run();
      if (work.bytes != 0) state.SetBytesProcessed(state.iterations() * work.bytes);
      if (work.multiply_adds != 0) {
        state.counters["FLOP"] = {2 * static_cast<double>(work.multiply_adds),
                                  benchmark::Counter::kIsIterationInvariantRate};
      }
    };
    benchmark::RegisterBenchmark(full_name.c_str(), measure)->UseRealTime()->Unit(benchmark::kMicrosecond);
  }
}

Tensor leaf(const Shape& shape) { return (0.1 * randn(shape)).requires_grad_(); }

// Forward and backward, which take three times the forward pass's products.
Work with_gradients(const std::function<Tensor()>& forward, const std::vector<Tensor>& leaves, std::int64_t products) {
  return {[=, upstream = randn_like(forward())] { autograd::grad(forward(), leaves, {.upstream = upstream}); },
          3 * products};
}

void add_products() {
  const std::vector<Sizes> shapes = {{4, 8, 2},      {1, 128, 784},   {128, 100, 10},    {64, 128, 784},
                                     {32, 384, 128}, {128, 512, 768}, {1024, 1024, 1024}};  // m, n, k
  for (const std::string form : {"plain", "left_transposed", "right_transposed", "float64", "int64"}) {
    add("matmul/" + form, shapes, [=](const Sizes& s) -> Work {
      const DType floating = form == "float64" ? float64 : float32;
      const auto matrix = [&](std::int64_t rows, std::int64_t columns, bool transposed) {
        const Tensor x = (100 * rand({rows * columns})).to(form == "int64" ? int64 : floating);
        return transposed ? x.reshape({columns, rows}).transpose() : x.reshape({rows, columns});
      };
      const Tensor a = matrix(s[0], s[2], form == "left_transposed");
      const Tensor b = matrix(s[2], s[1], form == "right_transposed");
      return {[=] { matmul(a, b); }, s[0] * s[1] * s[2]};
    });
  }
}

void add_layers() {
  // Batch, channels, side, filters and window.
  add("conv2d", {{32, 1, 28, 20, 5}, {32, 20, 12, 50, 5}, {8, 64, 16, 64, 3}}, [](const Sizes& s) {
    const Tensor x = leaf({s[0], s[2], s[2], s[1]}).detach().permute({0, 3, 1, 2}).requires_grad_();
    const Tensor weight = leaf({s[4], s[4], s[1], s[3]}).detach().permute({3, 2, 0, 1}).requires_grad_();
    const std::int64_t side = s[2] - s[4] + 1;
    return with_gradients([=] { return conv2d(x, weight); }, {x, weight}, s[0] * side * side * weight.numel());
  });
  // Batch, length and units.
  for (const int gates : {3, 4}) {
    add(gates == 3 ? "gru" : "lstm", {{1, 32, 64}, {32, 64, 128}}, [=](const Sizes& s) {
      const Tensor x = leaf({s[0], s[1], s[2]});
      const RecurrentWeights weights{leaf({gates * s[2], s[2]}), leaf({gates * s[2], s[2]})};
      return with_gradients([=] { return (gates == 3 ? gru : lstm)(x, weights, {}, {}).output; },
                            {x, weights.weight_ih, weights.weight_hh}, 2 * x.numel() * gates * s[2]);
    });
  }
  // Batch, heads, length and width.
  add("attention", {{12, 4, 64, 32}, {1, 8, 512, 64}}, [](const Sizes& s) {
    const Shape shape = {s[0], s[1], s[2], s[3]};
    const std::vector<Tensor> x = {leaf(shape), leaf(shape), leaf(shape)};
    return with_gradients([=] { return scaled_dot_product_attention(x[0], x[1], x[2]); }, x, 2 * x[0].numel() * s[2]);
  });
}

// `passes` counts the arrays of the matrix's bytes that the op reads and writes.
void add_streaming(const std::string& name, int passes, Tensor (*op)(const Tensor& x, const Tensor& positions)) {
  add(name, {{16, 16}, {128, 128}, {2048, 2048}}, [=](const Sizes& s) -> Work {
    const Tensor x = randn({s[0], s[1]});
    return {[=, positions = randint(s[1], x.shape())] { op(x, positions); }, 0, passes * x.numel() * 4};
  });
}

#define STREAMING(name, passes, ...) \
  add_streaming(name, passes, [](const Tensor& x, [[maybe_unused]] const Tensor& positions) { return __VA_ARGS__; })

void add_streaming_ops() {
  STREAMING("add", 2, x + x);
  STREAMING("add_row", 2, x + x.select(0, 0));
  STREAMING("exp", 2, exp(x));
  STREAMING("tanh", 2, tanh(x));
  STREAMING("gelu", 2, gelu(x));
  STREAMING("sum_0", 1, sum(x, 0));
  STREAMING("sum_1", 1, sum(x, 1));
  STREAMING("argmax", 1, argmax(x, 1));
  STREAMING("cumsum", 2, cumsum(x, 1));
  STREAMING("softmax", 2, softmax(x));
  STREAMING("cross_entropy", 1, cross_entropy(x, positions.select(1, 0)));
  STREAMING("layer_norm", 2, layer_norm(x, {x.size(1)}));
  STREAMING("max_pool2d", 1, max_pool2d(x.reshape({1, x.size(0), -1, 8}).permute({0, 3, 1, 2}), 2));
  STREAMING("transpose", 2, x.transpose().contiguous());
  STREAMING("to_float64", 3, x.to(float64));
  STREAMING("gather", 4, gather(x, 1, positions));
  STREAMING("scatter_add", 4, scatter_add(x, 1, positions, x));
  STREAMING("argsort", 3, argsort(x));
  STREAMING("randn", 1, randn_like(x));
}

template <class Optimizer>
void add_optimizer(const std::string& name, int passes) {
  add(name, {{1000}, {100'000}, {4'000'000}}, [=](const Sizes& s) -> Work {
    const Tensor parameter = leaf({s[0]});
    parameter.set_grad(randn({s[0]}));
    return {[optimizer = Optimizer({parameter}, {.lr = 1e-3})]() mutable { optimizer.step(); }, 0, passes * s[0] * 4};
  });
}

}  // namespace

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  if (std::getenv("REEL_NUM_THREADS") == nullptr) set_num_threads(1);  // NOLINT(concurrency-mt-unsafe): nothing sets it
  benchmark::AddCustomContext("reel", describe(Device()));
  add_products();
  add_layers();
  add_streaming_ops();
  add_optimizer<optim::SGD>("sgd", 3);
  add_optimizer<optim::Adam>("adam", 7);
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
}
