#pragma once

#include <reel/core/tensor.h>

#include <optional>

namespace reel {

/// Options of `scaled_dot_product_attention`.
struct AttentionOptions {
  /// Broadcasts to the scores [..., L, S]. A bool mask is true where a query may see a key; a floating one is added.
  Tensor mask = {};
  /// The chance that a weight is dropped. It applies whenever it is above 0.
  double dropout = 0;
  /// Hides from query i the keys after key i, besides what the mask hides.
  bool causal = false;
  /// Of the scores; 1 / sqrt(E) if not given.
  std::optional<double> scale = std::nullopt;
  /// Lets the key and the value have fewer heads (axis -3), each of which serves a run of the query's.
  bool grouped = false;
};

/// softmax(scale * query key^T + mask) value, for query [..., L, E], key [..., S, E] and value [..., S, V]. Leading
/// axes broadcast. A query that may see no key gives zeros, and has finite gradients.
Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options = {});

/// Options of `rotary_embedding`.
struct RotaryOptions {
  /// Broadcasts to x's shape without its last axis; 0 to L - 1 if not given.
  Tensor positions = {};
  double base = 10000;
  /// Pairs feature 2i with 2i + 1, instead of i with i + E / 2.
  bool interleaved = false;
};

/// Rotary positions: turns pair i of the features of x [..., L, E] by the angle position * base^(-2i / E).
Tensor rotary_embedding(const Tensor& x, const RotaryOptions& options = {});

}  // namespace reel
