// Trains a small transformer to predict a text's next character, and lets it write.
#include <reel/reel.h>

#include <iostream>

#include "arguments.h"
#include "corpus.h"

using namespace reel;

namespace {

constexpr std::int64_t kContext = 64;

nn::Sequential gpt(std::int64_t alphabet) {
  nn::Sequential model;
  nn::init::normal_(model.add(nn::Embedding(alphabet, 128)).weight(), 0, 0.02);
  model.add(nn::PositionEmbedding(kContext));
  for (int i = 0; i < 4; ++i) {
    model.add(nn::TransformerBlock(
        4, 512, {.dropout = 0, .activation = nn::FeedForward::gelu, .norm_first = true, .causal = true}));
  }
  model.add(nn::LayerNorm());
  model.add(nn::Dense(alphabet));
  return model;
}

// Draws each character from what the model makes of those before it.
Tensor continued(nn::Layer& model, Tensor ids, int count) {
  for (int i = 0; i < count; ++i) {
    const std::int64_t seen = std::min(ids.size(1), kContext);
    const Tensor logits = model.predict(ids.narrow(1, -seen, seen)).select(1, -1);
    ids = cat({ids, multinomial(softmax(logits / 0.8), 1)}, 1);
  }
  return ids;
}

void train_gpt(const example::Arguments& arguments) {
  const example::Corpus corpus(arguments.data, 12, kContext, arguments.device);
  nn::Sequential model = gpt(corpus.alphabet_size());
  model.to(arguments.device);
  model.build({corpus.draw().ids});
  std::cout << model.summary() << '\n';
  optim::AdamW optimizer(model.parameters(), {.lr = 1e-3});

  const std::int64_t steps = arguments.epochs * corpus.batches();
  for (std::int64_t step = 1; step <= steps; ++step) {
    const auto [ids, next] = corpus.draw();
    optimizer.zero_grad();
    const Tensor loss = cross_entropy(model(ids).flatten(0, 1), next.flatten());
    loss.backward();
    optimizer.step();
    if (step % 100 != 0 && step != steps) continue;
    std::cout << "Step " << step << '/' << steps << ": loss " << loss.item<float>() << '\n' << std::flush;
  }
  std::cout << '\n' << corpus.spell(continued(model, corpus.start(), 300)) << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  return example::run(argc, argv,
                      {.name = "tiny_gpt",
                       .summary = "Trains a small GPT on the characters of a text, and writes a sample.",
                       .epochs = 2,
                       .data_help = "any text (default: Shakespeare, which is downloaded once)",
                       .data_value = "FILE"},
                      train_gpt);
}
