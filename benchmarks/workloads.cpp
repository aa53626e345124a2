// The workloads on reel, written as a user would. peer/libtorch_workloads.cpp has their twins.
// NAME/captured is the same work, captured; for inference, in a session.
// REEL_BENCH_DEVICE names a device other than the CPU.
#include <reel/reel.h>

#include <cstdio>
#include <cstdlib>
#include <memory>
#include <utility>
#include <vector>

#include "harness.h"

using namespace reel;
using harness::Step;

namespace {

Device device() {
  static const char* const name = std::getenv("REEL_BENCH_DEVICE");  // NOLINT(concurrency-mt-unsafe): nothing sets it
  return name != nullptr ? Device(name) : Device();
}

Tensor uniform(const Shape& shape) { return rand(shape, {.device = device()}); }
Tensor labels(int classes, Dim count) { return randint(classes, {count}, {.device = device()}); }

struct Batch {
  Tensor x;
  Tensor y;
};

bool captures = false;  // whether the workload that is being made is a captured one

// Calls `function` on each batch in turn.
template <class Function>
Step over(std::vector<Batch> batches, Function function) {
  const auto rotate = [&](const auto& callable) -> Step {
    return [callable, batches = std::move(batches), next = std::size_t{0}]() mutable {
      const auto& [x, y] = batches[next];
      if (++next == batches.size()) next = 0;
      (*callable)(x, y);
    };
  };
  if (captures) return rotate(std::make_shared<graph::Captured<Function>>(graph::capture(std::move(function))));
  return rotate(std::make_shared<Function>(std::move(function)));
}

// The same for a function that holds its own operands.
template <class Function>
Step repeated(Function function) {
  if (!captures) return function;
  return [step = std::make_shared<graph::Captured<Function>>(graph::capture(std::move(function)))] { (*step)(); };
}

// A Step must be copyable, and a model is not.
std::shared_ptr<nn::Sequential> built(nn::Sequential model, const Tensor& example) {
  model.to(device());
  model.build(nn::Tensors(example));
  return std::make_shared<nn::Sequential>(std::move(model));
}

template <class Optimizer, class Loss>
Step training(nn::Sequential layers, double lr, std::vector<Batch> batches, Loss loss) {
  const auto model = built(std::move(layers), batches.front().x);
  Optimizer optimizer(model->parameters(), {.lr = lr});
  return over(std::move(batches), [=](const Tensor& x, const Tensor& y) mutable {
    optimizer.zero_grad();
    loss((*model)(x), y).backward();
    optimizer.step();
  });
}

// Eight batches in rotation, so that no model memorises its input and drives gradients to zero.
template <class Optimizer>
Step classifier(nn::Sequential layers, double lr, const Shape& shape, int classes) {
  std::vector<Batch> batches(8);
  for (Batch& batch : batches) batch = {uniform(shape), labels(classes, shape[0])};
  return training<Optimizer>(std::move(layers), lr, std::move(batches),
                             [](const Tensor& logits, const Tensor& y) { return cross_entropy(logits, y); });
}

nn::Sequential mlp() { return {nn::Dense(128), nn::ReLU(), nn::Dense(10)}; }

Step add16() {
  return repeated([a = uniform({16}), b = uniform({16})] { return a + b; });
}

Step chain150() {
  return repeated([x = uniform({16}).requires_grad_(), w = uniform({16}).requires_grad_()] {
    Tensor y = x;
    for (int i = 0; i < 50; ++i) y = tanh(y * w + x);
    sum(y).backward();
  });
}

Step xor_gate() {
  const Batch table{tensor({{0.f, 0.f}, {0.f, 1.f}, {1.f, 0.f}, {1.f, 1.f}}), tensor({{0.f}, {1.f}, {1.f}, {0.f}})};
  return training<optim::SGD>(
      {nn::Dense(8), nn::Tanh(), nn::Dense(1)}, 0.01, {{table.x.to(device()), table.y.to(device())}},
      [](const Tensor& logits, const Tensor& y) { return binary_cross_entropy_with_logits(logits, y); });
}

Step fizzbuzz() { return classifier<optim::SGD>({nn::Dense(100), nn::ReLU(), nn::Dense(4)}, 0.01, {128, 10}, 4); }

Step mnist_mlp() { return classifier<optim::Adam>(mlp(), 1e-3, {64, 784}, 10); }

Step mnist_cnn() {
  return classifier<optim::SGD>({nn::Conv2D(20, 5), nn::ReLU(), nn::MaxPool2D(2), nn::Conv2D(50, 5), nn::ReLU(),
                                 nn::MaxPool2D(2), nn::Flatten(), nn::Dense(500), nn::ReLU(), nn::Dense(10)},
                                0.01, {32, 1, 28, 28}, 10);
}

// Each of 64 positions predicts one of 65 characters.
Step language_model(nn::Sequential layers, int batch) {
  std::vector<Batch> batches(8);
  for (Batch& each : batches) each = {labels(65, batch * 64).reshape({batch, 64}), labels(65, batch * 64)};
  return training<optim::Adam>(std::move(layers), 1e-3, std::move(batches), [](const Tensor& logits, const Tensor& y) {
    return cross_entropy(logits.flatten(0, 1), y);
  });
}

Step char_gru() { return language_model({nn::Embedding(65, 32), nn::GRU(128), nn::Dense(65)}, 32); }

Step tiny_gpt() {
  const auto block = [] {
    return nn::TransformerBlock(
        4, 512, {.dropout = 0, .activation = nn::FeedForward::gelu, .norm_first = true, .causal = true});
  };
  return language_model({nn::Embedding(65, 128), nn::PositionEmbedding(64), block(), block(), block(), block(),
                         nn::LayerNorm(), nn::Dense(65)},
                        12);
}

Step softmax_ce() {
  return repeated([x = randn({4096, 1000}, {.device = device()}).requires_grad_(), y = labels(1000, 4096)] {
    x.set_grad({});
    cross_entropy(x, y).backward();
  });
}

Step infer_mlp() {
  if (captures) {
    const graph::Session session(nn::trace(*built(mlp(), zeros({1, 784}))), {.device = device()});
    const TensorDict inputs{{"input", uniform({1, 784})}};
    return [=, outputs = session.run(inputs)] { session.run(inputs, outputs); };
  }
  return [model = built(mlp(), zeros({1, 784})), x = uniform({1, 784})] {
    const NoGrad no_grad;
    (*model)(x);
  };
}

Step matmul1024() {
  return repeated([a = uniform({1024, 1024}), b = uniform({1024, 1024})] { return matmul(a, b); });
}

Step int64_product() {
  const auto matrix = [] { return labels(100, 1500 * 1500).reshape({1500, 1500}); };
  return repeated([a = matrix(), b = matrix()] { return matmul(a, b); });
}

std::vector<harness::Workload> in_both_forms(const std::vector<harness::Workload>& workloads) {
  std::vector<harness::Workload> both;
  for (const harness::Workload& workload : workloads) {
    for (const bool captured : {false, true}) {
      both.push_back({workload.name + (captured ? "/captured" : ""), [captured, make = workload.make] {
                        captures = captured;
                        return make();
                      }});
    }
  }
  return both;
}

}  // namespace

int main(int argc, char** argv) try {
  return harness::run(argc, argv,
                      {.set_up = set_num_threads,
                       .reseed = [] { manual_seed(0); },
                       .describe = [] { return "reel: " + describe(device()); },
                       .workloads = in_both_forms({{"add16", add16},
                                                   {"chain150", chain150},
                                                   {"xor", xor_gate},
                                                   {"fizzbuzz", fizzbuzz},
                                                   {"mnist_mlp", mnist_mlp},
                                                   {"mnist_cnn", mnist_cnn},
                                                   {"char_gru", char_gru},
                                                   {"tiny_gpt", tiny_gpt},
                                                   {"softmax_ce", softmax_ce},
                                                   {"infer_mlp", infer_mlp},
                                                   {"matmul1024", matmul1024},
                                                   {"int64_product", int64_product}}),
                       .wait = [] { synchronize(device()); }});
} catch (const Error& error) {
  std::fprintf(stderr, "workloads: %s\n", error.what());
  return 1;
}
