// Saved models and checkpoints. An input is a recipe for the file.
#include <reel/core/core.h>
#include <reel/data/table_encoder.h>
#include <reel/io/inspect.h>
#include <reel/nn/nn.h>
#include <reel/optim/optim.h>

#include "tests/fuzz/harness.h"
#include "tests/fuzz/recipe.h"
#include "tests/fuzz/trees.h"

namespace reel::test::fuzz {
namespace {

using namespace nn;

const std::vector<Shape> kInputShapes = {{2, 4}, {2, 2, 4}, {1, 2, 4, 4}};

// An adaptive pool lists up to 2^24 windows on the host, before any kernel that could be refused.
bool has_long_size(const Bytes& recipe) {
  for (std::size_t at = 0; (at = recipe.find("\"size\"", at)) != Bytes::npos; ++at) {
    if (recipe.find(']', at) - at > 13) return true;
  }
  return false;
}

bool run_model(const Bytes& recipe) {
  const std::optional<std::string> path = file_from(recipe);
  if (!path) return false;
  succeeds([&] { to_string(io::inspect(*path)); });
  Sequential model;
  if (!succeeds([&] { model = Sequential::load(*path); })) return false;
  if (succeeds([&] { model.save(scratch("saved")); }))
    expect_same(Sequential::load(scratch("saved")).state_dict(), model.state_dict());
  if (has_long_size(recipe)) return true;
  const SmallWorkOnly bound;
  for (const Shape& shape : kInputShapes) succeeds([&] { contents_of(model(sample_tensor(shape, float32))); });
  succeeds([&] { contents_of(model(sample_tensor(kInputShapes[0], int64))); });
  return true;
}

std::vector<Bytes> model_seeds() {
  std::vector<Bytes> recipes;
  const auto add = [&](Sequential model, int shape, DType dtype = float32) {
    model(sample_tensor(kInputShapes[shape], dtype));
    model.save(scratch("saved"));
    recipes.push_back(recipe_of(scratch("saved")));
  };
  add({Dense(2), LeakyReLU(), Dropout(), Softmax()}, 0);
  add({Standardize(sample_tensor({3, 4}, float32)), Residual(ELU(), Dense(4))}, 0);
  add({BatchNorm(), LayerNorm(), RMSNorm()}, 0);
  add({Embedding(3, 2), PositionEmbedding(4)}, 0, int64);
  add({Conv1D(2, 2), MaxPool1D(2), GroupNorm(1), Flatten()}, 1);
  add({RNN(2), GRU(1)}, 1);
  add({LSTM(2, {.layers = 2, .bidirectional = true})}, 1);
  add({MultiHeadAttention(2, {.rotary = true})}, 1);
  add({TransformerBlock(2, 3)}, 1);
  add({Conv2D(2, 2), AvgPool2D(2), ConvTranspose2D(1, 2), GlobalMaxPool()}, 2);
  add({Upsample({.scale_factor = 2}), AdaptiveMaxPool({3, 2}), AdaptiveAvgPool({2, 2})}, 2);

  io::Table table({"x", "y"}, sample_tensor({2, 2}, float32));
  table.set("kind", std::vector<std::string>{"a", "b"});
  Sequential{TableInput(data::TableEncoder(table, {.target = "y"}))}.save(scratch("saved"));
  recipes.push_back(recipe_of(scratch("saved")));
  return recipes;
}

// Two epochs of two batches, with every kind of state that a checkpoint has.
void train(const std::string& resume, std::vector<CallbackRef> callbacks = {}) {
  Sequential model{Dense(2)};
  model.compile(optim::Adam(), CrossEntropy(), {F1Score()});
  callbacks.insert(callbacks.end(), {EarlyStopping({.monitor = "loss", .patience = 3, .restore_best_weights = true}),
                                     Scheduler(optim::CosineAnnealingLR({20, 1e-3})),
                                     Scheduler(optim::ReduceLROnPlateau(), {.monitor = "loss"})});
  model.fit(
      sample_tensor({4, 2}, float32), sample_tensor({4}, int64),
      {.epochs = 2, .batch_size = 2, .capture = false, .callbacks = callbacks, .resume = resume, .verbose = false});
}

// Keeps a recipe for the latest checkpoint at each batch.
class Keeper : public Callback {
 public:
  void on_batch_end(Training& training, const Tensor& /*loss*/) override {
    if (training.updates > 1) recipes.push_back(recipe_of(scratch("run")));
  }

  std::vector<Bytes> recipes;
};

bool run_checkpoint(const Bytes& recipe) {
  const std::optional<std::string> path = file_from(recipe);
  if (!path) return false;
  const bool loads = succeeds([&] {
    Sequential model{Dense(2)};
    optim::Adam adam;
    model.build({4, 2});
    model.compile(adam, CrossEntropy());
    adam.add_group({model.parameters()[1]}, {});
    load_checkpoint(*path, model, adam, {.partial = recipe.size() % 2 == 0});
    sum(model(sample_tensor({4, 2}, float32))).backward();
    adam.step();
  });
  return succeeds([&] { train(*path); }) || loads;
}

std::vector<Bytes> checkpoint_seeds() {
  Keeper keeper;
  train("", {keeper, Checkpoint(scratch("run"), {.every = 1})});
  std::vector<Bytes> recipes = keeper.recipes;
  Sequential model{Dense(2)};
  model.build({4, 2});
  optim::Adam adam(model.named_parameters());
  adam.add_group({model.parameters()[1]}, {{"lr", 0.5}});
  save_checkpoint(scratch("saved"), model, adam, {{"step", sample_tensor({}, int64)}});
  recipes.push_back(recipe_of(scratch("saved")));
  return recipes;
}

}  // namespace

Target model_target() { return {"model", run_model, model_seeds, {"Conv3D", "GraphConv", "Sequential"}, mutate_json}; }

Target checkpoint_target() {
  return {"checkpoint", run_checkpoint, checkpoint_seeds, {"float16", "bool"}, mutate_json};
}

}  // namespace reel::test::fuzz
