// The hook through which a library such as reel::distributed has several processes train one model.
#pragma once

#include <reel/core/std_handles.h>
#include <reel/core/tensor_dict.h>

#include <cstdint>
#include <string>
#include <vector>

namespace reel::nn {

class Layer;

/// The copies of a model, one in each process. Every copy makes the same calls in the same order, but for the last two.
/// An `occasion`, such as "starts a fit", says what the call is for; it is an error if the copies' occasions differ.
class Replicas {
 public:
  /// What a backward pass adds up across the copies.
  enum class Summing : std::uint8_t {
    nothing,
    this_pass,
    all_passes  ///< Also what earlier passes have left in the parameters' gradients.
  };

  virtual ~Replicas();

  /// This copy's number, from 0.
  virtual int index() const = 0;
  /// How many copies there are.
  virtual int count() const = 0;

  /// The sums of all copies' values.
  virtual std::vector<double> sum(const std::string& occasion, const std::vector<double>& values) = 0;
  /// For float64 tensors on the CPU. One with no elements stands for zeros in the shape that other copies have.
  virtual TensorDict sum(const std::string& occasion, const TensorDict& tensors) = 0;
  /// Gives the tensors the values that they have in copy 0.
  virtual void broadcast(const std::string& occasion, const std::vector<Tensor>& tensors) = 0;

  /// For `fit`: runs backward from this copy's term of the loss, which is undefined if it has no samples.
  /// It can be captured.
  virtual void backward(const Tensor& term, const std::vector<Tensor>& parameters, Summing summing) = 0;
  /// `fit` starts or ends. In between it keeps the copies alike, so its updates need no checks.
  virtual void set_fitting(bool is_fitting) = 0;
  /// For a loop of one's own: the model, or a layer in it, is about to record a forward pass on `rows` samples.
  virtual void will_call(const std::vector<Tensor>& parameters, std::int64_t rows) = 0;
};

/// Makes `model` one of several copies; with null, a model of its own again.
void set_replicas(Layer& model, std::shared_ptr<Replicas> replicas);
/// Those of the layer, or of a model that it is in; null if there are none.
Replicas* replicas_of(const Layer& layer);
/// Whether it falls to this process to print and write files for the model: it is copy 0, or the only one.
bool is_leading(const Layer& model);

}  // namespace reel::nn
