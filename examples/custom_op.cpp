// Two ops of the program's own, used in eager code, in a gradient check, in a graph and in a captured training step.
#include <reel/reel.h>

#include <cmath>
#include <iostream>

#include "arguments.h"

using namespace reel;

namespace {

// A pointwise op needs only its formula.
const Op& softsign_op = declare_pointwise_op({
    .name = "example.softsign",
    .cpu = [](auto x) { return x / (1 + std::abs(x)); },
    .gpu = "x / (1 + fabs(x))",
    .gradient = [](Backward& b) { b.set(0, b.grad() * pow(1 - abs(b.output()), 2)); },
});

// Each element becomes the sum of those within `radius` of it along the last axis.
Tensor window_sum(const Tensor& x, std::int64_t radius);

template <class T>
void window_sum_on_cpu(const KernelCall& call) {
  const T* x = call.input(0).data<T>();
  T* out = call.outputs[0].data<T>();
  const std::int64_t length = call.input(0).size(-1);
  const std::int64_t radius = call.attrs[0].integer();
  for (std::int64_t i = 0; i < call.input(0).numel(); ++i) {
    out[i] = 0;
    for (std::int64_t k = -std::min(radius, i % length); k <= std::min(radius, length - 1 - i % length); ++k)
      out[i] += x[i + k];
  }
}

const Op& window_sum_op = declare_custom_op({
    .name = "example.window_sum",
    .attrs = {{"radius", Attr::Kind::integer}},
    .shape =
        [](const Call& call, Outputs& out) {
          const Tensor& x = call.input(0);
          if (x.ndim() == 0 || !is_floating(x.dtype()) || call.attrs[0].integer() < 0)
            throw ValueError("window_sum: needs floats with at least one axis, and a radius from 0 up");
          out.add(x.shape(), x.dtype());
        },
    .cpu =
        [](const KernelCall& call) {
          (call.input(0).dtype() == float64 ? window_sum_on_cpu<double> : window_sum_on_cpu<float>)(call);
        },
    .gpu_source = R"(
      KERNEL void window_sum(BUFFER(real_t, out), BUFFER(const real_t, x), i64 count, i64 length, i64 radius) {
        OPEN(out);
        OPEN(x);
        FOR_EACH(i, count) {
          const i64 before = i % length;
          real_t sum = 0;
          for (i64 k = -min(radius, before); k <= min(radius, length - 1 - before); ++k) sum += x[i + k];
          out[i] = sum;
        }
      })",
    .gpu =
        [](const GpuCall& call) {
          const Tensor& x = call.input(0);
          call.launch("window_sum", x.numel(), {call.outputs[0], x, x.numel(), x.size(-1), call.attrs[0].integer()});
        },
    // The op is linear and symmetric, and so is its own gradient.
    .gradient = [](Backward& b) { b.set(0, window_sum(b.grad(), b.attrs()[0].integer())); },
});

Tensor window_sum(const Tensor& x, std::int64_t radius) { return apply(window_sum_op, {x}, {radius}); }

Tensor both(const Tensor& x) { return apply(softsign_op, {window_sum(x, 1)}); }

void use_the_ops(const example::Arguments& arguments) {
  const Tensor row = tensor({{1.F, 0.F, 2.F, -3.F}}, {.device = arguments.device});
  std::cout << "Eager: " << both(row) << '\n';

  autograd::gradcheck([](const std::vector<Tensor>& inputs) { return both(inputs[0]); },
                      {randn({2, 5}, {.dtype = float64, .requires_grad = true})}, {.order = 2});
  std::cout << "The first and second derivatives are right.\n";

  graph::Graph g;
  g.output("y", both(g.input("x", {Dim("batch"), 4})));
  std::cout << "Session: " << graph::Session(g, {.device = arguments.device}).run({{"x", row}}).at("y") << '\n';

  // Finds the input that gave a known output.
  const Tensor target = both(row);
  const Tensor guess = zeros({1, 4}, {.device = arguments.device, .requires_grad = true});
  optim::Adam optimizer({guess}, {.lr = 0.1});
  auto step = graph::capture([&] {
    optimizer.zero_grad();
    mse_loss(both(guess), target).backward();
    optimizer.step();
  });
  for (std::int64_t i = 0; i < arguments.epochs; ++i) step();
  std::cout << "Input found by " << arguments.epochs << " captured steps: " << guess.detach() << '\n';
  std::cout << "Greatest error: " << max(abs(guess - row)).item<float>() << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  return example::run(argc, argv, {.name = "custom_op", .summary = "Declares two ops and uses them.", .epochs = 1000},
                      use_the_ops);
}
