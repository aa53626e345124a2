// Continues a prompt with a pretrained language model.
#include <reel/core/core.h>
#include <reel/graph/quantize.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cmath>
#include <iostream>

#include "../arguments.h"
#include "llama.h"

using namespace reel;

namespace {

std::string option(const example::Arguments& arguments, const std::string& name, const std::string& usual) {
  return arguments.own.at(name).empty() ? usual : arguments.own.at(name).back();
}

template <class Number>
Number number(const example::Arguments& arguments, const std::string& name, const std::string& usual) {
  const std::string text = option(arguments, name, usual);
  Number value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || !std::isfinite(value) || value < 0)
    throw ValueError(name + " takes a number from 0 up, not '" + text + "'");
  return value;
}

void continue_prompts(const example::Arguments& arguments) {
  const std::string folder = option(arguments, "--model", "");
  if (folder.empty()) throw ValueError("give --model; --help says more");
  const auto most = number<std::int64_t>(arguments, "--tokens", "64");
  const auto temperature = number<double>(arguments, "--temperature", "0");
  const std::string name = option(arguments, "--quantize", "float32");
  const auto encoding = name == "float32" ? std::nullopt : std::optional(parse_quantization(name));

  const example::LlamaConfig config = example::read_config(folder);
  const example::Tokenizer tokenizer(example::read_vocabulary(folder));
  const graph::Graph graph = example::llama_graph(config, example::read_weights(folder), encoding);
  std::cerr << std::lround(graph::constant_bytes(graph) / 1e6) << " MB of weights on " << arguments.device << '\n';
  example::Llama model(config, graph, arguments.device);

  const auto continue_text = [&](const std::string& prompt) {
    model.forget();
    Tensor logits = model.read(tokenizer.encode(prompt));
    std::cout << prompt << std::flush;
    const auto start = std::chrono::steady_clock::now();
    std::int64_t made = 0;
    for (; made < most && model.room() > 0; ++made) {
      const Tensor chosen = temperature > 0 ? multinomial(softmax(logits / temperature), 1) : argmax(logits, -1);
      const auto token = chosen.item<std::int64_t>();
      if (std::ranges::count(config.stops, token) > 0) break;
      std::cout << tokenizer.decode(token) << std::flush;
      logits = model.read({token});
    }
    const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
    std::cout << '\n' << std::flush;
    std::cerr << made << " tokens, " << std::lround(made / seconds.count()) << " a second\n";
  };

  for (const std::string& prompt : arguments.own.at("--prompt")) continue_text(prompt);
  if (!arguments.own.at("--prompt").empty()) return;
  if (isatty(STDIN_FILENO) != 0) std::cerr << "Type the start of a text, and press Enter. Ctrl-D ends.\n";
  for (std::string line; std::getline(std::cin, line);) {
    if (!line.empty()) continue_text(line);
  }
}

}  // namespace

int main(int argc, char** argv) {
  return example::run(argc, argv,
                      {.name = "llama",
                       .summary = "Continues a text with a model of the Llama architecture, such as SmolLM2:\n"
                                  "  llama --model SmolLM2-135M-Instruct --quantize q8_0 --prompt 'Once upon a time'",
                       .epochs = 0,
                       .own = {{"--model", "DIR", "holds config.json, tokenizer.json and model.safetensors"},
                               {"--prompt", "TEXT", "what to continue (default: each line of the input)"},
                               {"--quantize", "TO", "bf16, q8_0, q6_k, q4_k or q4_0 (default: float32)"},
                               {"--tokens", "N", "the most to add (default: 64)"},
                               {"--temperature", "T", "for sampling (default: 0, the likeliest token)"}}},
                      continue_prompts);
}
