#include "llama.h"

#include <reel/core/core.h>
#include <reel/graph/quantize.h>

#include <algorithm>
#include <bit>
#include <cmath>

using namespace reel;

namespace example {
namespace {

class LlamaBuilder {
 public:
  LlamaBuilder(const LlamaConfig& config, const TensorDict& weights) : config_(config), weights_(weights) {}

  graph::Graph build() {
    const Dim span("span");
    const Tensor tokens = graph_.input("tokens", {count_}, int64);
    positions_ = graph_.input("positions", {count_}, int64);
    const Tensor wanted = graph_.input("wanted", {Dim("wanted")}, int64);
    const Tensor cache = graph_.input("cache", {config_.layers, 2, span, config_.key_heads, config_.head_size});

    // A token sees the cache up to its own position, whatever lies beyond.
    mask_ = where(arange(span, {.device = tokens.device()}) <= positions_.unsqueeze(1), 0.0, -HUGE_VAL);
    const Tensor exponents = arange(0, config_.head_size, 2).to(float32) / config_.head_size;
    const Tensor frequencies = 1 / pow(full_like(exponents, config_.rotary_base), exponents);
    const Tensor angles = positions_.to(float32).reshape({count_, 1, 1, 1}) * frequencies;
    cosines_ = cos(angles);
    sines_ = sin(angles) * tensor({{-1.0}, {1.0}});

    const Tensor embedding = weight({"model.embed_tokens"});
    Tensor x = index_select(embedding, 0, tokens);
    for (std::int64_t layer = 0; layer < config_.layers; ++layer) {
      prefix_ = "model.layers." + std::to_string(layer) + ".";
      x = x + attend(normalized(x, "input_layernorm"), cache.select(0, layer));
      x = x + feed_forward(normalized(x, "post_attention_layernorm"));
    }
    prefix_.clear();
    x = normalized(index_select(x, 0, wanted), "model.norm");
    graph_.output("logits", linear(x, config_.tied ? embedding : weight({"lm_head"})));
    return std::move(graph_);
  }

 private:
  // Weights that meet the same input are stacked, so that one product serves them.
  Tensor weight(const std::vector<std::string>& names) {
    std::vector<Tensor> parts;
    parts.reserve(names.size());
    for (const std::string& name : names) {
      parts.push_back(weights_.at(prefix_ + name + ".weight"));
      if (!is_floating(parts.back().dtype()))
        throw DTypeError(prefix_ + name + ".weight is stored as " + to_string(parts.back().dtype()) +
                         "; give a model that has not been quantized");
    }
    Tensor joined = parts.size() == 1 ? parts[0].to(float32) : cat(parts).to(float32);
    return graph_.constant(std::move(joined));
  }

  Tensor normalized(const Tensor& x, const std::string& name) {
    return rms_norm(x, {x.shape()[-1]}, weight({name}), config_.eps);
  }

  // Turns feature i of each head together with feature i + size / 2.
  Tensor rotated(const Tensor& x) const {
    using namespace indexing;
    const Tensor halves = x.reshape({count_, x.shape()[1], 2, config_.head_size / 2});
    return (halves * cosines_ + halves[{_, _, slice(_, _, -1)}] * sines_).reshape(x.shape());
  }

  Tensor attend(const Tensor& x, const Tensor& cache) {
    const std::int64_t heads = config_.heads;
    const std::int64_t key_heads = config_.key_heads;
    const std::int64_t size = config_.head_size;
    const Tensor projected = linear(x, weight({"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"}))
                                 .reshape({count_, heads + 2 * key_heads, size});
    const Tensor turned = rotated(projected.narrow(1, 0, heads + key_heads));
    const Tensor keys = cache.select(0, 0);
    const Tensor values = cache.select(0, 1);
    keys[positions_] = turned.narrow(1, heads, key_heads);
    values[positions_] = projected.narrow(1, heads + key_heads, key_heads);

    // The queries that share a key head become the rows of one matrix, so the cache is never repeated.
    const std::int64_t group = heads / key_heads;
    const Tensor queries = turned.narrow(1, 0, heads).transpose(0, 1).reshape({key_heads, count_ * group, size});
    const Tensor scores = matmul(queries, keys.permute({1, 2, 0}));
    const Tensor shares = softmax(scores.reshape({heads, count_, keys.shape()[0]}) / std::sqrt(size) + mask_);
    const Tensor mixed = matmul(shares.reshape(scores.shape()), values.transpose(0, 1));
    return linear(mixed.reshape({heads, count_, size}).transpose(0, 1).reshape({count_, heads * size}),
                  weight({"self_attn.o_proj"}));
  }

  Tensor feed_forward(const Tensor& x) {
    const std::vector<Tensor> both = chunk(linear(x, weight({"mlp.gate_proj", "mlp.up_proj"})), 2, 1);
    return linear(silu(both[0]) * both[1], weight({"mlp.down_proj"}));
  }

  const LlamaConfig& config_;
  const TensorDict& weights_;
  graph::Graph graph_;
  Dim count_ = Dim("count");
  std::string prefix_;
  Tensor positions_;
  Tensor mask_;
  Tensor cosines_;
  Tensor sines_;
};

}  // namespace

graph::Graph llama_graph(const LlamaConfig& config, const TensorDict& weights, std::optional<Quantization> encoding) {
  graph::Graph built = LlamaBuilder(config, weights).build();
  return encoding ? graph::quantize(built, *encoding) : std::move(built);
}

Llama::Llama(const LlamaConfig& config, const graph::Graph& graph, Device device)
    : config_(config),
      session_(graph, {.device = device}),
      cache_(zeros({config.layers, 2, 0, config.key_heads, config.head_size}, {.device = device})) {}

// Each new shape costs a plan. So the cache grows by doubling, and tokens go in alone or in pieces of one size.
Tensor Llama::cache_for(std::int64_t positions) {
  if (positions > cache_.size(2)) {
    Shape shape = cache_.shape();
    shape[2] = static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(std::max<std::int64_t>(positions, 256)));
    const Tensor larger = zeros(shape, {.device = cache_.device()});
    larger.narrow(2, 0, cache_.size(2)).copy_(cache_);
    cache_ = larger;
  }
  return cache_;
}

Tensor Llama::read(const Tokens& tokens, std::int64_t count) {
  constexpr std::int64_t kPiece = 64;
  const std::int64_t total = std::ssize(tokens);
  if (total < count || count < 1) throw ValueError("the text has too few tokens");
  if (total > room()) throw ValueError("the model reads at most " + std::to_string(config_.most_positions) + " tokens");
  const std::int64_t piece = total == 1 ? 1 : kPiece;
  const Tensor cache = cache_for(length_ + (total + piece - 1) / piece * piece);
  std::vector<Tensor> logits;
  for (std::int64_t first = 0; first < total; first += piece) {
    const std::int64_t real = std::min(piece, total - first);
    const std::int64_t kept = std::clamp<std::int64_t>(first + real - (total - count), 0, real);
    Tokens padded(tokens.begin() + first, tokens.begin() + first + real);
    padded.resize(piece);  // what the padding leaves in the cache is overwritten before any token can see it
    const Tensor wanted = kept > 1 ? arange(piece) : full({1}, real - 1);
    const Tensor after = session_
                             .run({{"tokens", tensor(padded)},
                                   {"positions", arange(length_, length_ + piece)},
                                   {"wanted", wanted},
                                   {"cache", cache}})
                             .at("logits");
    if (kept > 0) logits.push_back(kept > 1 ? after.narrow(0, real - kept, kept) : after);
    length_ += real;
  }
  return logits.size() == 1 ? logits[0] : cat(logits);
}

}  // namespace example
