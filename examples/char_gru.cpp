// Trains a recurrent network to predict a text's next character, and lets it write.
#include <reel/reel.h>

#include <iostream>

#include "arguments.h"
#include "corpus.h"

using namespace reel;

namespace {

struct CharGru : nn::Layer {
  explicit CharGru(std::int64_t alphabet)
      : embed(add("embed", nn::Embedding(alphabet, 100))),
        gru(add("gru", nn::GRU(100, {.layers = 2}))),
        head(add("head", nn::Dense(alphabet))) {}

  Tensor forward(const Tensor& ids) override { return head(gru(embed(ids))); }

  // Feeds each character that it draws back in, and carries the state from one to the next.
  Tensor write(const Tensor& start, int count) {
    const NoGrad no_grad;
    std::vector<Tensor> ids = {start};
    RecurrentState state;
    for (int i = 0; i < count; ++i) {
      const auto [output, next] = gru.run(embed(ids.back()), state);
      ids.push_back(multinomial(softmax(head(output.squeeze(1)) / 0.8), 1));
      state = next;
    }
    return cat(ids, 1);
  }

  nn::Embedding& embed;
  nn::GRU& gru;
  nn::Dense& head;
};

void train_char_gru(const example::Arguments& arguments) {
  const example::Corpus corpus(arguments.data, 100, 200, arguments.device);
  CharGru model(corpus.alphabet_size());
  model.to(arguments.device);
  model.build({corpus.start()});
  optim::Adam optimizer(model.parameters(), {.lr = 0.01});

  for (std::int64_t epoch = 1; epoch <= arguments.epochs; ++epoch) {
    Tensor total = zeros({}, {.device = arguments.device});
    for (std::int64_t i = 0; i < corpus.batches(); ++i) {
      const auto [ids, next] = corpus.draw();
      optimizer.zero_grad();
      const Tensor loss = cross_entropy(model(ids).flatten(0, 1), next.flatten());
      loss.backward();
      optimizer.step();
      total += loss.detach();
    }
    std::cout << "Epoch " << epoch << ", step " << epoch * corpus.batches() << ": loss "
              << (total / corpus.batches()).item<float>() << '\n'
              << std::flush;
  }
  std::cout << '\n' << corpus.spell(model.write(corpus.start(), 600)) << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  return example::run(argc, argv,
                      {.name = "char_gru",
                       .summary = "Trains a GRU on the characters of a text, and writes a sample.",
                       .epochs = 12,
                       .data_help = "any text (default: Shakespeare, which is downloaded once)",
                       .data_value = "FILE"},
                      train_char_gru);
}
