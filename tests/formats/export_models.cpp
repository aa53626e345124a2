// Usage: export_models FOLDER
// Writes NAME.onnx for each model, and for each batch size NAME.SIZE.npz with an input and the model's own output.
#include <reel/io/onnx.h>
#include <reel/reel.h>

#include <functional>
#include <string>

using namespace reel;

namespace {

void write(const std::string& stem, nn::Sequential model, const graph::Port& port,
           const std::function<Tensor(std::int64_t)>& draw, const io::SaveOnnxOptions& options = {}) {
  model.build({draw(2)});
  {
    const NoGrad no_grad;  // so that no bias is 0 and no scale is 1
    for (const Tensor& parameter : model.parameters()) parameter += 0.02 * randn(parameter.shape());
  }
  io::save_onnx(stem + ".onnx", nn::trace(model, {port}), options);
  for (const std::int64_t batch : {1, 5}) {
    const Tensor input = draw(batch);
    io::save_npz(stem + "." + std::to_string(batch) + ".npz", {{"input", input}, {"output", model.predict(input)}});
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const std::string folder = argv[1];
  manual_seed(0);
  const graph::Port images{"input", {Dim("batch"), 1, 28, 28}};
  const auto draw_images = [](std::int64_t batch) { return rand({batch, 1, 28, 28}); };
  const graph::Port text{"input", {Dim("batch"), Dim("length")}, int64};
  const auto draw_text = [](std::int64_t batch) { return randint(65, {batch, 10 * batch + 7}); };

  write(folder + "/convnet",
        {nn::Conv2D(20, 5), nn::ReLU(), nn::MaxPool2D(2), nn::Conv2D(50, 5), nn::ReLU(), nn::MaxPool2D(2),
         nn::Flatten(), nn::Dense(500), nn::ReLU(), nn::Dense(10)},
        images, draw_images);
  write(folder + "/gru", {nn::Embedding(65, 100), nn::GRU(100, {.layers = 2}), nn::Dense(65)}, text, draw_text);
  write(folder + "/lstm", {nn::Embedding(65, 16), nn::LSTM(24, {.bidirectional = true}), nn::Dense(65)}, text,
        draw_text);

  nn::Sequential gpt{nn::Embedding(65, 128), nn::PositionEmbedding(64)};
  for (int i = 0; i < 4; ++i)
    gpt.add(nn::TransformerBlock(4, 512, {.activation = nn::FeedForward::gelu, .norm_first = true, .causal = true}));
  gpt.add(nn::LayerNorm());
  gpt.add(nn::Dense(65));
  write(folder + "/gpt", std::move(gpt), text, draw_text, {.external_data = true});
}
