// tests/api/xor.cpp on libtorch. Its compile time is the peer's side of the `compile_xor` workload.
#include <torch/torch.h>

#include <iostream>

namespace nn = torch::nn;

int main() {
  torch::manual_seed(0);
  torch::Tensor x = torch::tensor({{0.f, 0.f}, {0.f, 1.f}, {1.f, 0.f}, {1.f, 1.f}});
  torch::Tensor y = torch::tensor({{0.f}, {1.f}, {1.f}, {0.f}});

  nn::Sequential model(nn::Linear(2, 8), nn::Tanh(), nn::Linear(8, 1));
  torch::optim::Adam optimizer(model->parameters(), 0.05);
  for (int epoch = 0; epoch < 300; ++epoch) {
    optimizer.zero_grad();
    torch::binary_cross_entropy_with_logits(model->forward(x), y).backward();
    optimizer.step();
  }

  torch::Tensor p = torch::sigmoid(model->forward(x));
  std::cout << p << '\n';
  return (p - y).abs().max().item<float>() < 0.1f ? 0 : 1;
}
