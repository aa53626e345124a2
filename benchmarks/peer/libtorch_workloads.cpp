// The workloads on libtorch, set up as an expert would for speed.
#include <torch/torch.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "../harness.h"
#include "libtorch_set_up.h"

namespace nn = torch::nn;
using harness::Step;
using torch::Tensor;

namespace {

Step training(std::shared_ptr<torch::optim::Optimizer> optimizer, std::function<Tensor()> loss) {
  return [=] {
    optimizer->zero_grad();
    loss().backward();
    optimizer->step();
  };
}

auto sgd(const nn::Module& model) { return std::make_shared<torch::optim::SGD>(model.parameters(), 0.01); }
auto adam(const nn::Module& model) { return std::make_shared<torch::optim::Adam>(model.parameters(), 1e-3); }

// Eight batches in rotation, so that no model memorises its input and drives gradients to zero.
Step classifier(std::function<Tensor(Tensor)> model, std::shared_ptr<torch::optim::Optimizer> optimizer,
                std::function<Tensor()> make_input, int64_t rows, int64_t classes) {
  std::vector<std::pair<Tensor, Tensor>> batches;
  for (int i = 0; i < 8; ++i) batches.emplace_back(make_input(), torch::randint(classes, {rows}));
  return training(optimizer, [=, next = size_t{0}]() mutable {
    const auto& [x, y] = batches[next++ % batches.size()];
    return torch::cross_entropy_loss(model(x), y);
  });
}

Step classifier(nn::Sequential model, std::shared_ptr<torch::optim::Optimizer> optimizer, std::vector<int64_t> shape,
                int64_t classes) {
  return classifier([=](Tensor x) mutable { return model->forward(x); }, optimizer, [=] { return torch::rand(shape); },
                    shape[0], classes);
}

nn::Sequential mnist_mlp() { return nn::Sequential(nn::Linear(784, 128), nn::ReLU(), nn::Linear(128, 10)); }

struct CharGru : nn::Module {
  nn::Embedding embed = register_module("embed", nn::Embedding(65, 32));
  nn::GRU gru = register_module("gru", nn::GRU(nn::GRUOptions(32, 128).batch_first(true)));
  nn::Linear head = register_module("head", nn::Linear(128, 65));
  Tensor forward(Tensor ids) { return head(std::get<0>(gru(embed(ids)))).flatten(0, 1); }
};

struct Block : nn::Module {
  nn::LayerNorm norm1 = register_module("norm1", nn::LayerNorm(nn::LayerNormOptions({128})));
  nn::LayerNorm norm2 = register_module("norm2", nn::LayerNorm(nn::LayerNormOptions({128})));
  nn::Linear qkv = register_module("qkv", nn::Linear(128, 384));
  nn::Linear out = register_module("out", nn::Linear(128, 128));
  nn::Linear up = register_module("up", nn::Linear(128, 512));
  nn::Linear down = register_module("down", nn::Linear(512, 128));
  Tensor forward(Tensor x) {
    auto heads = qkv(norm1(x)).view({12, 64, 3, 4, 32}).permute({2, 0, 3, 1, 4}).unbind();
    auto mixed = torch::scaled_dot_product_attention(heads[0], heads[1], heads[2], {}, 0.0, true);
    x = x + out(mixed.transpose(1, 2).reshape({12, 64, 128}));
    return x + down(torch::gelu(up(norm2(x))));
  }
};

struct TinyGpt : nn::Module {
  nn::Embedding embed = register_module("embed", nn::Embedding(65, 128));
  Tensor positions = register_parameter("positions", torch::randn({64, 128}) * 0.02);
  nn::Sequential body =
      register_module("body", nn::Sequential(Block(), Block(), Block(), Block(),
                                             nn::LayerNorm(nn::LayerNormOptions({128})), nn::Linear(128, 65)));
  Tensor forward(Tensor ids) { return body->forward(embed(ids) + positions).flatten(0, 1); }
};

template <class Model>
Step language_model(int64_t batch) {
  auto model = std::make_shared<Model>();
  return classifier([=](Tensor ids) { return model->forward(ids); }, adam(*model),
                    [=] { return torch::randint(65, {batch, 64}); }, batch * 64, 65);
}

const std::vector<harness::Workload> kWorkloads = {
    {"add16", []() -> Step { return [a = torch::rand(16), b = torch::rand(16)] { Tensor c = a + b; }; }},
    {"chain150",
     []() -> Step {
       return [x = torch::rand(16).requires_grad_(), w = torch::rand(16).requires_grad_()] {
         Tensor y = x;
         for (int i = 0; i < 50; ++i) y = torch::tanh(y * w + x);
         y.sum().backward();
       };
     }},
    {"xor",
     [] {
       nn::Sequential model(nn::Linear(2, 8), nn::Tanh(), nn::Linear(8, 1));
       auto x = torch::tensor({{0.f, 0.f}, {0.f, 1.f}, {1.f, 0.f}, {1.f, 1.f}});
       auto y = torch::tensor({{0.f}, {1.f}, {1.f}, {0.f}});
       return training(sgd(*model),
                       [=]() mutable { return torch::binary_cross_entropy_with_logits(model->forward(x), y); });
     }},
    {"fizzbuzz",
     [] {
       nn::Sequential model(nn::Linear(10, 100), nn::ReLU(), nn::Linear(100, 4));
       return classifier(model, sgd(*model), {128, 10}, 4);
     }},
    {"mnist_mlp",
     [] {
       auto model = mnist_mlp();
       return classifier(model, adam(*model), {64, 784}, 10);
     }},
    {"mnist_cnn",
     [] {
       nn::Sequential model(nn::Conv2d(1, 20, 5), nn::ReLU(), nn::MaxPool2d(2), nn::Conv2d(20, 50, 5), nn::ReLU(),
                            nn::MaxPool2d(2), nn::Flatten(), nn::Linear(800, 500), nn::ReLU(), nn::Linear(500, 10));
       for (Tensor& weight : model->parameters()) {
         if (weight.dim() == 4) weight.set_data(weight.to(torch::MemoryFormat::ChannelsLast));
       }
       return classifier(model, sgd(*model), {32, 1, 28, 28}, 10);
     }},
    {"char_gru", [] { return language_model<CharGru>(32); }},
    {"tiny_gpt", [] { return language_model<TinyGpt>(12); }},
    {"softmax_ce",
     []() -> Step {
       return [x = torch::randn({4096, 1000}).requires_grad_(), y = torch::randint(1000, {4096})]() mutable {
         x.mutable_grad().reset();
         torch::cross_entropy_loss(x, y).backward();
       };
     }},
    {"infer_mlp",
     []() -> Step {
       return [model = mnist_mlp(), x = torch::rand({1, 784})]() mutable {
         c10::InferenceMode inference;
         model->forward(x);
       };
     }},
    {"matmul1024",
     []() -> Step { return [a = torch::rand({1024, 1024}), b = torch::rand({1024, 1024})] { a.matmul(b); }; }},
};

}  // namespace

int main(int argc, char** argv) {
  return harness::run(argc, argv, {peer::set_up, [] { torch::manual_seed(0); }, peer::describe, kWorkloads});
}
