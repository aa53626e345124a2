#pragma once

#include <reel/core/ops/recurrent.h>
#include <reel/nn/layer.h>

#include <cstdint>
#include <vector>

namespace reel::nn {

/// Options of GRU and LSTM.
struct RecurrentLayerOptions {
  std::int64_t layers = 1;
  bool bias = true;
  double dropout = 0;  ///< In training, on the output of each layer but the last.
  bool bidirectional = false;
  /// False makes a call give only the last layer's final hidden states, as [N, directions * units].
  bool return_sequences = true;
};

/// What RNN, GRU and LSTM share. Each takes x [N, T, features], or `{x, lengths}` with integer lengths [N], and gives
/// [N, T, directions * units], with zeros past a sample's length.
class Recurrent : public LazyLayer {
 public:
  Recurrent(Recurrent&& other) noexcept;
  Recurrent& operator=(Recurrent&& other) noexcept;
  ~Recurrent() override;

  /// Starts from a given state, and returns the whole sequence with the state after it:
  ///
  ///     auto [output, next] = gru.run(x, state);
  ///     state = next.detach();
  RecurrentOutput run(const Tensor& x, const RecurrentState& state = {}, const Tensor& lengths = {});

  /// The parameters of one layer in one direction.
  RecurrentWeights weights(std::int64_t layer = 0, bool reverse = false) const;

 protected:
  using Function = RecurrentOutput (*)(const Tensor&, const RecurrentWeights&, const RecurrentState&,
                                       const RecurrentOptions&);
  Recurrent(const char* name, Function function, int gates, std::int64_t units, const RecurrentLayerOptions& options);

  Tensor forward(const Tensor& x) override;
  Tensor forward(const std::vector<Tensor>& inputs) override;
  void initialize(const Shape& input) override;
  Shape input_shape_for(const TensorDict& stored) const override;

 private:
  int directions() const { return options_.bidirectional ? 2 : 1; }
  template <class Visit>
  void for_each_weight(Dim features, const Visit& visit) const;
  RecurrentOutput compute(const Tensor& x, const RecurrentState& state, const Tensor& lengths) const;
  Tensor result_of(const Tensor& x, const Tensor& lengths) const;

  const char* name_;
  Function function_;
  int gates_;
  std::int64_t units_;
  RecurrentLayerOptions options_;
  std::vector<Tensor> weights_;
};

/// What an RNN applies at each step.
enum class Nonlinearity : std::uint8_t { tanh, relu };

/// RecurrentLayerOptions, and the nonlinearity.
struct RNNOptions {
  std::int64_t layers = 1;
  Nonlinearity nonlinearity = Nonlinearity::tanh;
  bool bias = true;
  double dropout = 0;
  bool bidirectional = false;
  bool return_sequences = true;
};

/// Elman's network: `RNN(64)`.
class RNN : public Recurrent {
 public:
  explicit RNN(std::int64_t units, const RNNOptions& options = {});
};

/// Gated recurrent units: `GRU(64, {.layers = 2, .bidirectional = true})`.
class GRU : public Recurrent {
 public:
  explicit GRU(std::int64_t units, const RecurrentLayerOptions& options = {});
};

/// Long short-term memory: `LSTM(64, {.return_sequences = false})`.
class LSTM : public Recurrent {
 public:
  explicit LSTM(std::int64_t units, const RecurrentLayerOptions& options = {});
};

}  // namespace reel::nn
