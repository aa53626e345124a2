// Looking into a model. Layers go by their paths, as in `summary()`, and the model itself by "(model)".
#pragma once

#include <reel/core/std_handles.h>
#include <reel/core/tensor_dict.h>
#include <reel/nn/history.h>

#include <iosfwd>
#include <string>

namespace reel::nn {
class Layer;
}

namespace reel::debug {

namespace detail {
struct Watched;
}

/// For each layer with a parameter that has a gradient, its own or in a layer inside it: the joint 2-norm of those.
nn::Logs gradient_norms(const nn::Layer& model);

/// Keeps a copy of the latest output of each of a model's layers on this thread, from its construction to `stop`.
///
///     debug::Activations seen(model);
///     cross_entropy(model(x), y).backward();
///     std::cout << seen << seen["encoder.0"];
///
/// The model must outlive it.
class Activations {
 public:
  explicit Activations(const nn::Layer& model);
  explicit Activations(const nn::Layer&& temporary) = delete;
  Activations(const Activations&) = delete;
  Activations& operator=(const Activations&) = delete;
  ~Activations();

  /// A name that has given no output is a ValueError that lists the names present.
  Tensor operator[](const std::string& name) const;
  /// In the order in which the layers first finished. One of several outputs is named "layer:output".
  TensorDict all() const;

  /// What was kept stays.
  void stop();

 private:
  friend std::string to_string(const Activations& activations);

  std::unique_ptr<detail::Watched> watched_;
};

/// A table of each output's shape and statistics, and of its layer's gradient norm as it is now.
std::string to_string(const Activations& activations);
std::ostream& operator<<(std::ostream& out, const Activations& activations);

}  // namespace reel::debug
