// Usage: pretrained_probe TASK INPUT OUTPUT [ARGUMENT...]. Reads and writes tensors in safetensors files.
#include <reel/reel.h>

#include <chrono>
#include <iostream>

#include "examples/pretrained/llama.h"
#include "examples/pretrained/resnet.h"

using namespace reel;

namespace {

using Words = std::vector<std::string>;

std::optional<Quantization> encoding_of(const std::string& name) {
  return name == "F32" ? std::nullopt : std::optional(parse_quantization(name));
}

// Every tensor and number of a GGUF file.
TensorDict read_gguf(const std::string& path) {
  const io::GgufFile file(path);
  TensorDict found;
  for (const std::string& name : file.names()) found.set(name, file.tensor(name).to(float32));
  for (const std::string& key : file.keys()) {
    if (!file.is_text(key)) found.set(key, file.numbers(key));
  }
  return found;
}

// Each tensor is named for its encoding.
TensorDict encode(const TensorDict& given) {
  TensorDict blocks;
  for (const auto& [name, values] : given) blocks.set(name, quantize(values, parse_quantization(name)).blocks);
  return blocks;
}

TensorDict tokenize(const TensorDict& texts, const std::string& folder) {
  const example::Tokenizer tokenizer(example::read_vocabulary(folder));
  TensorDict tokens;
  for (const auto& [name, bytes] : texts)
    tokens.set(name,
               tensor(tokenizer.encode({static_cast<const char*>(bytes.raw_data()), std::size_t(bytes.numel())})));
  return tokens;
}

// The last tokens go in one by one.
TensorDict llama_logits(const example::Tokens& tokens, const std::string& folder) {
  const example::LlamaConfig config = example::read_config(folder);
  example::Llama model(config, example::llama_graph(config, example::read_weights(folder), std::nullopt), Device());
  const std::int64_t together = std::ssize(tokens) - 8;
  std::vector<Tensor> logits = {model.read({tokens.begin(), tokens.begin() + together}, together)};
  for (std::int64_t i = together; i < std::ssize(tokens); ++i) logits.push_back(model.read({tokens[i]}));
  return {{"logits", cat(logits)}};
}

// Decodes 64 tokens several times, and then scores the second half of each passage, as llama.cpp does.
TensorDict measure(const Tensor& passages, const std::string& folder, const std::string& encoding) {
  constexpr int kTokens = 64;
  const example::LlamaConfig config = example::read_config(folder);
  const graph::Graph graph = example::llama_graph(config, example::read_weights(folder), encoding_of(encoding));
  example::Llama model(config, graph, Device());
  model.read({0});
  std::vector<double> speeds;
  for (int round = 0; round < 3; ++round) {
    model.forget();
    const auto start = std::chrono::steady_clock::now();
    for (std::int64_t i = 0; i < kTokens; ++i) model.read({i});
    speeds.push_back(kTokens / std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  std::vector<double> losses;
  for (const Tensor& passage : unbind(passages)) {
    const std::int64_t scored = passage.size(0) / 2 - 1;
    model.forget();
    const Tensor logits = model.read(passage.narrow(0, 0, passage.size(0) - 1).to_vector<std::int64_t>(), scored);
    losses.push_back(cross_entropy(logits, passage.narrow(0, passage.size(0) - scored, scored)).item<double>());
  }
  return {{"bytes", tensor(graph::constant_bytes(graph))}, {"speeds", tensor(speeds)}, {"losses", tensor(losses)}};
}

TensorDict resnet_logits(const Tensor& pictures, const std::string& folder) {
  nn::Sequential model = example::resnet18_features();
  model.add("fc", nn::Dense(1000));
  model.load_weights(folder + "/model.safetensors");
  return {{"logits", model.predict(pictures)}};
}

// The accuracy and the size of the mnist example's network in each encoding.
TensorDict score_convnet(const std::string& weights, const Words& encodings) {
  nn::Sequential model;
  for (const int filters : {20, 50}) {
    model.add(nn::Conv2D(filters, 5));
    model.add(nn::ReLU());
    model.add(nn::MaxPool2D(2));
  }
  model.add(nn::Flatten());
  model.add(nn::Dense(500));
  model.add(nn::ReLU());
  model.add(nn::Dense(10));
  model.load_weights(weights);
  const graph::Graph whole = nn::trace(model, {{"x", {Dim("batch"), 1, 28, 28}}});
  const data::Samples test = data::mnist().test;
  TensorDict scores;
  for (const std::string& name : encodings) {
    const graph::Graph graph = encoding_of(name) ? graph::quantize(whole, *encoding_of(name)) : whole;
    const graph::Session session(graph);
    std::vector<Tensor> guesses;
    for (const Tensor& batch : split(test.x, 250))
      guesses.push_back(argmax(session.run({{"x", batch}}).at("output"), 1));
    scores.set(name, tensor({sum(cat(guesses) == test.y).item<std::int64_t>(), graph::constant_bytes(graph)}));
  }
  return scores;
}

TensorDict run(const std::string& task, const std::string& input, const Words& more) {
  if (task == "gguf") return read_gguf(input);
  if (task == "convnet") return score_convnet(input, more);
  const TensorDict given = io::load_safetensors(input);
  if (task == "encode") return encode(given);
  if (task == "tokenize") return tokenize(given, more.at(0));
  if (task == "llama") return llama_logits(given.at("x").to_vector<std::int64_t>(), more.at(0));
  if (task == "measure") return measure(given.at("x"), more.at(0), more.at(1));
  if (task == "resnet") return resnet_logits(given.at("x"), more.at(0));
  throw ValueError("there is no task " + task);
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc < 4) throw ValueError("usage: pretrained_probe TASK INPUT OUTPUT [ARGUMENT...]");
    io::save_safetensors(argv[3], run(argv[1], argv[2], {argv + 4, argv + argc}));
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
