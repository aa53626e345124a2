// The examples on real weights, with tiny or random ones. scripts/check-pretrained runs the real ones.
#include <reel/reel.h>
#include <reel/reel_c.h>

#include <cmath>
#include <cstdio>
#include <filesystem>
#include <fstream>

#include "examples/pretrained/llama.h"
#include "examples/pretrained/resnet.h"
#include "tests/support/checks.h"

namespace reel::test {
namespace {

using example::Tokens;

std::string output_of(const std::string& command) {
  FILE* pipe = popen(("'" EXAMPLES_FOLDER "'/" + command + " --device cpu 2>&1").c_str(), "r");
  if (pipe == nullptr) throw IOError("cannot run " + command);
  std::string output;
  for (int byte = 0; (byte = std::fgetc(pipe)) != EOF;) output += static_cast<char>(byte);
  pclose(pipe);
  return output;
}

// One layer of width 32, with 4 heads of which each two share their keys.
class TinyLlama : public testing::Test {
 protected:
  TinyLlama() {
    write_config("null");
    std::ofstream(folder / "tokenizer.json") << R"({"added_tokens": [{"id": 0, "content": "<s>"}],
      "pre_tokenizer": {"type": "Sequence", "pretokenizers": [{"type": "Digits", "individual_digits": true},
                                                              {"type": "ByteLevel", "add_prefix_space": false}]},
      "model": {"type": "BPE", "merges": ["b a", "a b", "Ġ ab", "1 1", "a a", "Ã ©"], "vocab": {"a": 1, "b": 2, "Ġ": 3,
                "1": 4, "ba": 5, "ab": 6, "Ġab": 7, "11": 8, "aa": 9, "Ã": 10, "©": 11, "Ã©": 12}}})";
    manual_seed(3);
    const auto add = [&](const std::string& name, const Shape& shape) {
      weights.set(name + ".weight", randn(shape) / 3);
    };
    for (const char* name : {"model.embed_tokens", "lm_head"}) add(name, {13, 32});
    for (const char* name : {"q", "o"}) add(kLayer + "self_attn." + name + "_proj", {32, 32});
    for (const char* name : {"k", "v"}) add(kLayer + "self_attn." + name + "_proj", {16, 32});
    for (const char* name : {"gate", "up", "down"}) add(kLayer + "mlp." + name + "_proj", {32, 32});
    for (const char* name : {"input", "post_attention"}) add(kLayer + name + "_layernorm", {32});
    add("model.norm", {32});
    io::save_safetensors(folder / "model.safetensors", weights);
  }

  void write_config(const std::string& scaling) const {
    std::ofstream(folder / "config.json") << R"({"model_type": "llama", "num_hidden_layers": 1, "hidden_size": 32,
      "num_attention_heads": 4, "num_key_value_heads": 2, "rope_theta": 50, "rope_scaling": )"
                                          << scaling << "}";
  }

  // Eagerly, head by head and with no cache.
  Tensor plain_logits(const Tensor& tokens) const {
    const auto w = [&](const std::string& name) { return weights.at(name + ".weight"); };
    const auto normed = [&](const Tensor& x, const std::string& name) {
      return x / sqrt(mean(x * x, 1, true) + 1e-6) * w(name);
    };
    const Tensor places = arange(tokens.size(0)).unsqueeze(1);
    const Tensor angles = places * exp(arange(4) * (-std::log(50.0) / 4));
    Tensor x = w("model.embed_tokens")[tokens];
    const auto head = [&](const std::string& name, int i) {
      const Tensor h = linear(normed(x, kLayer + "input_layernorm"), w(kLayer + "self_attn." + name + "_proj"));
      const Tensor a = h.narrow(1, 8 * i, 4);
      const Tensor b = h.narrow(1, 8 * i + 4, 4);
      return name == "v" ? cat({a, b}, 1)
                         : cat({a * cos(angles) - b * sin(angles), b * cos(angles) + a * sin(angles)}, 1);
    };
    std::vector<Tensor> heads(4);
    for (int i = 0; i < 4; ++i) {
      const Tensor scores = linear(head("q", i), head("k", i / 2)) / std::sqrt(8.0);
      heads[i] = matmul(softmax(where(places.transpose() > places, -1e30, scores)), head("v", i / 2));
    }
    x = x + linear(cat(heads, 1), w(kLayer + "self_attn.o_proj"));
    const Tensor h = normed(x, kLayer + "post_attention_layernorm");
    const auto mlp = [&](const Tensor& in, const char* name) {
      return linear(in, w(kLayer + "mlp." + name + "_proj"));
    };
    return linear(normed(x + mlp(silu(mlp(h, "gate")) * mlp(h, "up"), "down"), "model.norm"), w("lm_head"));
  }

  inline static const std::string kLayer = "model.layers.0.";
  TemporaryFolder folder;
  TensorDict weights;
};

TEST_F(TinyLlama, TokenizerMergesByRankWithinWords) {
  const example::Tokenizer tokenizer(example::read_vocabulary(folder.path()));
  const std::string text = "aba  ab11<s>aaa é";
  const Tokens tokens = {1, 5, 3, 7, 4, 4, 0, 9, 1, 3, 12};
  EXPECT_EQ(tokenizer.encode(text), tokens);
  std::string decoded;
  for (const std::int64_t token : tokens) decoded += tokenizer.decode(token);
  EXPECT_EQ(decoded, text);
  EXPECT_TRUE(throws<ValueError>([&] { tokenizer.encode("a\xFF"); }, {"UTF-8"}));
}

TEST_F(TinyLlama, TheCacheGivesTheLogitsOfTheWholeTextAsItGrows) {
  const example::LlamaConfig config = example::read_config(folder.path());
  example::Llama model(config, example::llama_graph(config, weights, std::nullopt), Device());
  const Tensor tokens = randint(0, 13, {300});
  const Tensor wanted = plain_logits(tokens);
  for (const auto& [first, count] : {std::pair(0, 70), {70, 1}, {71, 1}, {72, 227}, {299, 1}, {0, 3}}) {
    if (first == 0) model.forget();
    const Tensor logits = model.read(tokens.narrow(0, first, count).to_vector<std::int64_t>(), count);
    EXPECT_TRUE(near(logits, wanted.narrow(0, first, count), 1e-4, 1e-4)) << first;
  }
}

TEST_F(TinyLlama, TheProgramContinuesAPromptAndRefusesWhatItLacks) {
  const std::string command = "llama --model '" + folder.path() + "' --prompt ab --tokens 3";
  const std::int64_t next = argmax(plain_logits(tensor(Tokens{6}))).item<std::int64_t>();
  const std::string piece = example::Tokenizer(example::read_vocabulary(folder.path())).decode(next);
  EXPECT_TRUE(mentions(output_of(command), {"\nab" + piece, "3 tokens"}));
  EXPECT_TRUE(mentions(output_of(command + " --quantize q4_0 --temperature 1"), {"3 tokens"}));
  write_config(R"({"rope_type": "yarn"})");
  EXPECT_TRUE(mentions(output_of(command), {"does not implement rope_scaling"}));
}

#ifdef REEL_HAS_STB
TEST(Finetune, SavesThePretrainedLayersUnchangedWithANewHead) {
  const TemporaryFolder folder;
  nn::Sequential model = example::resnet18_features();
  model.add("fc", nn::Dense(1000));
  model.build({1, 3, 32, 32});
  model.save_weights(folder / "model.safetensors");
  for (int i = 0; i < 8; ++i) {
    const std::string kind = folder / (i % 2 == 0 ? "pictures/dark/" : "pictures/light/");
    std::filesystem::create_directories(kind);
    io::save_png(kind + std::to_string(i) + ".png", full({3, 8, 8}, i % 2 * 1.0));
  }
  const std::string output = output_of("finetune --epochs 300 --model '" + folder.path() + "' --data '" +
                                       folder / "pictures" + "' --output '" + folder / "new" + "'");
  ASSERT_TRUE(mentions(output, {"Test accuracy: 100.00%"}));
  const TensorDict saved = io::load_safetensors(folder / "new");
  EXPECT_EQ(saved.at("fc.weight").shape(), (Shape{2, 512}));
  for (const char* name : {"layer2.0.downsample.0.weight", "layer4.1.bn2.running_mean"})
    EXPECT_TRUE(identical(saved.at(name), model.state_dict().at(name)));

  // The graph, on a picture that was read as a C program would read it.
  const std::string light = folder / "pictures/light/1.png";
  reel_tensor* handle = nullptr;
  const reel_arg arguments[] = {reel_string_arg(light.c_str()), reel_named("size", reel_int_arg(224))};
  ASSERT_EQ(reel_call("data.load_picture", arguments, std::size(arguments), &handle), REEL_OK) << reel_last_error();
  const Tensor picture = zeros({1, 3, 224, 224});
  EXPECT_EQ(reel_tensor_read(handle, REEL_FLOAT32, picture.data<float>(), picture.numel()), REEL_OK);
  reel_tensor_free(handle);
  nn::Sequential tuned = example::resnet18_features();
  tuned.add("fc", nn::Dense(2));
  tuned.load_weights(folder / "new");
  const Tensor white = ((1 - tensor({0.485, 0.456, 0.406})) / tensor({0.229, 0.224, 0.225})).reshape({1, 3, 1, 1});
  const Tensor served = graph::Session(io::load_graph(folder / "new.graph")).run({{"pictures", picture}}).at("output");
  EXPECT_TRUE(near(log(served), log_softmax(tuned.predict(white.expand(picture.shape()))), 1e-3, 1e-3));
}
#endif

}  // namespace
}  // namespace reel::test
