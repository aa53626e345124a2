// Tying a model and its data to the ranks.
#include <fcntl.h>
#include <reel/core/ops/creation.h>
#include <reel/core/ops/random.h>
#include <reel/distributed/distributed.h>
#include <reel/distributed/internal/collectives.h>
#include <reel/distributed/internal/reducer.h>
#include <reel/nn/replicas.h>
#include <unistd.h>

#include <cstdio>
#include <iostream>
#include <memory>
#include <string>
#include <utility>

namespace reel::distributed {
namespace {

using detail::Reducer;

class Ranks final : public nn::Replicas {
 public:
  Ranks(const nn::Layer& model, const Options& options)
      : others_(options.parameters), lacks_weights_(!model.built()), trained_{others_, options.bucket_bytes} {
    std::vector<Tensor> state{generator_state()};
    if (!model.device().is_cpu()) state.push_back(generator_state(model.device()));
    if (model.built()) {
      trained_.parameters = with_others(model.parameters());
      for (const auto& [name, buffer] : model.named_buffers()) state.push_back(buffer);
    }
    state.insert(state.end(), trained_.parameters.begin(), trained_.parameters.end());
    detail::broadcast_all("distributes a model with " + std::to_string(trained_.parameters.size()) + " parameters",
                          state);
    Reducer::get().add(trained_);
  }
  Ranks(const Ranks&) = delete;
  Ranks& operator=(const Ranks&) = delete;
  ~Ranks() override { Reducer::get().remove(trained_); }

  int index() const override { return rank(); }
  int count() const override { return world_size(); }

  std::vector<double> sum(const std::string& occasion, const std::vector<double>& values) override {
    return detail::sum_numbers(occasion, values);
  }
  TensorDict sum(const std::string& occasion, const TensorDict& tensors) override {
    return detail::sum_tables(occasion, tensors);
  }
  void broadcast(const std::string& occasion, const std::vector<Tensor>& tensors) override {
    detail::broadcast_all(occasion, tensors);
  }

  void backward(const Tensor& term, const std::vector<Tensor>& parameters, Summing summing) override {
    lacks_weights_ = false;  // fit has sent them
    Reducer::get().backward_for_fit(trained_, term, parameters, summing);
  }

  void set_fitting(bool is_fitting) override { trained_.is_fitting = is_fitting; }

  void will_call(const std::vector<Tensor>& parameters, std::int64_t rows) override {
    if (std::exchange(lacks_weights_, false))
      broadcast("first calls a model that it built after distribute", parameters);
    Reducer::get().set_parameters(trained_, with_others(parameters));
    trained_.rows = rows;
  }

 private:
  std::vector<Tensor> with_others(std::vector<Tensor> parameters) const {
    parameters.insert(parameters.end(), others_.begin(), others_.end());
    return parameters;
  }

  std::vector<Tensor> others_;
  bool lacks_weights_;  // those of rank 0
  detail::Trained trained_;
};

void discard_standard_output() {
  std::cout.flush();
  std::fflush(stdout);
  const int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
  if (nowhere < 0) return;
  dup2(nowhere, STDOUT_FILENO);
  close(nowhere);
}

}  // namespace

void distribute(nn::Layer& model, const Options& options) {
  if (options.bucket_bytes < 1) throw ValueError("distribute: bucket_bytes must be at least 1");
  for (const Tensor& parameter : options.parameters) {
    if (!parameter.defined() || !parameter.is_leaf()) throw ValueError("distribute: each parameter must be a leaf");
  }
  if (world_size() == 1) return;
  nn::set_replicas(model, std::make_shared<Ranks>(model, options));
  if (options.quiet && rank() != 0) discard_standard_output();
}

void distribute(nn::Layer& model, data::DataLoader& loader, const Options& options) {
  distribute(model, options);
  loader = shard(loader);
}

void distribute(nn::Layer& model, Tensor& x, Tensor& y, const Options& options) {
  if (x.ndim() == 0 || y.ndim() == 0 || x.size(0) != y.size(0)) {
    throw ShapeError("distribute: axis 0 must count the samples, but x is " + to_string(x.shape()) + " and y is " +
                     to_string(y.shape()));
  }
  distribute(model, options);
  const Tensor own_y = shard(y);  // first, since both may be one variable
  x = shard(x);
  y = own_y;
}

void release(nn::Layer& model) { nn::set_replicas(model, nullptr); }

Tensor shard(const Tensor& batch) {
  if (batch.ndim() == 0) throw ShapeError("shard: axis 0 must count the samples, but the tensor has no axes");
  if (world_size() == 1) return batch;
  const auto [first, count] = data::Shard{rank(), world_size()}.rows(batch.size(0), batch.size(0));
  return batch.narrow(0, first, count);
}

data::DataLoader shard(const data::DataLoader& loader) {
  if (world_size() == 1) return loader;
  const std::string occasion = "starts a pass through " + std::to_string(loader.samples()) + " samples in batches of " +
                               std::to_string(loader.options().batch_size);
  return loader.part({rank(), world_size(), [occasion](const Tensor& key) { detail::broadcast_all(occasion, {key}); }});
}

void set_loss_weight(double weight) { set_loss_weight(full({}, weight, {.dtype = float64})); }

void set_loss_weight(const Tensor& weight) {
  if (weight.numel() != 1) {
    throw ShapeError("set_loss_weight: the weight must be one number, but is " + to_string(weight.shape()));
  }
  if (world_size() > 1) Reducer::get().set_weight(weight.detach().reshape({}).to(Device()).to(float64));
}

}  // namespace reel::distributed
