// A language model of the Llama architecture, as a graph with a cache of keys and values.
#pragma once

#include <reel/core/ops/quantization.h>
#include <reel/graph/session.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tokenizer.h"

namespace example {

struct LlamaConfig {
  std::int64_t layers = 0;
  std::int64_t heads = 0;
  std::int64_t key_heads = 0;  ///< Each serves a run of the query's heads.
  std::int64_t head_size = 0;
  std::int64_t most_positions = 0;
  double rotary_base = 10000;
  double eps = 1e-6;
  bool tied = false;  ///< The embedding also gives the logits.
  Tokens stops;
};

// These read a folder in Hugging Face's layout, and refuse by name what this example does not implement.
LlamaConfig read_config(const std::string& folder);
Vocabulary read_vocabulary(const std::string& folder);
reel::TensorDict read_weights(const std::string& folder);

/// Takes `tokens` and their `positions`, writes their keys and values into `cache`, and gives the `logits` that follow
/// those of them that `wanted` picks.
reel::graph::Graph llama_graph(const LlamaConfig& config, const reel::TensorDict& weights,
                               std::optional<reel::Quantization> encoding);

/// One text, which is read a piece at a time.
class Llama {
 public:
  Llama(const LlamaConfig& config, const reel::graph::Graph& graph, reel::Device device);

  /// Appends tokens to the text, and returns the logits [count, vocabulary] after each of the last `count`.
  reel::Tensor read(const Tokens& tokens, std::int64_t count = 1);
  void forget() { length_ = 0; }
  std::int64_t room() const { return config_.most_positions - length_; }

 private:
  reel::Tensor cache_for(std::int64_t positions);

  LlamaConfig config_;
  reel::graph::Session session_;
  reel::Tensor cache_;
  std::int64_t length_ = 0;
};

}  // namespace example
