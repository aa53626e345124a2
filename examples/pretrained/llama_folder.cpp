// A model's files, as Hugging Face lays them out.
#include <reel/core/error.h>
#include <reel/io/safetensors.h>

#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <set>

#include "llama.h"

namespace example {
namespace {

using Json = nlohmann::json;

template <class Read>
auto read_json(const std::string& path, const Read& read) {
  if (!std::filesystem::is_regular_file(path)) throw reel::IOError("there is no file '" + path + "'");
  try {
    return read(Json::parse(std::ifstream(path)));
  } catch (const std::exception& error) {
    throw reel::IOError("cannot read '" + path + "': " + error.what());
  }
}

Json part(const Json& json, const char* key) { return json.is_object() && json.contains(key) ? json[key] : Json(); }

// The key must be absent, null or `usual`.
void expect(const Json& json, const char* key, const Json& usual) {
  const Json found = part(json, key);
  if (!found.is_null() && found != usual)
    throw reel::ValueError(std::string("this example does not implement ") + key + " = " + found.dump().substr(0, 80));
}

// A step of a tokenizer, or the steps of a sequence.
Json steps_of(const Json& json, const char* list) {
  return json.is_null() ? Json::array() : (json.at("type") == "Sequence" ? json.at(list) : Json::array({json}));
}

std::vector<std::string> patterns_of(const Json& pre_tokenizer) {
  std::vector<std::string> patterns;
  bool is_byte_level = false;
  for (const Json& step : steps_of(pre_tokenizer, "pretokenizers")) {
    if (is_byte_level) throw reel::ValueError("this example does not implement steps after ByteLevel");
    if (step.at("type") == "Digits") {
      patterns.emplace_back(step.at("individual_digits") == true ? R"(\p{N})" : R"(\p{N}+)");
    } else if (step.at("type") == "Split") {
      expect(step, "behavior", "Isolated");
      expect(step, "invert", false);
      patterns.push_back(step.at("pattern").at("Regex"));
    } else {
      expect(step, "type", "ByteLevel");
      expect(step, "add_prefix_space", false);
      is_byte_level = true;
      if (step.value("use_regex", true))  // the format names GPT-2's pattern without giving it
        patterns.emplace_back(R"('(?:[sdmt]|ll|re|ve)| ?(?:\p{L}+|\p{N}+|[^\s\p{L}\p{N}]+)|\s+(?!\S)|\s+)");
    }
  }
  if (!is_byte_level) throw reel::ValueError("this example implements only byte-level tokenizers");
  return patterns;
}

Tokens opening_of(const Json& post_processor) {
  Tokens opening;
  for (const Json& step : steps_of(post_processor, "processors")) {
    if (step.at("type") == "ByteLevel") continue;
    expect(step, "type", "TemplateProcessing");
    for (const Json& item : step.at("single")) {
      if (!item.contains("SpecialToken")) break;
      const std::string name = item["SpecialToken"].at("id");
      for (const Json& id : step.at("special_tokens").at(name).at("ids")) opening.push_back(id);
    }
  }
  return opening;
}

}  // namespace

LlamaConfig read_config(const std::string& folder) {
  return read_json(folder + "/config.json", [](const Json& json) {
    const Json rotary = part(json, "rope_parameters");
    expect(json, "model_type", "llama");
    expect(json, "hidden_act", "silu");
    expect(json, "attention_bias", false);
    expect(json, "mlp_bias", false);
    expect(json, "rope_scaling", nullptr);
    expect(json, "quantization_config", nullptr);
    expect(rotary, "rope_type", "default");
    const auto size = [&](const char* key, std::int64_t usual = 0) {
      const std::int64_t value = part(json, key).is_null() ? usual : json[key].get<std::int64_t>();
      if (value < 1 || value > 1 << 24) throw reel::ValueError(std::string(key) + " is missing or out of range");
      return value;
    };
    const Json stops = part(json, "eos_token_id");
    const std::int64_t heads = size("num_attention_heads");
    LlamaConfig config{.layers = size("num_hidden_layers"),
                       .heads = heads,
                       .key_heads = size("num_key_value_heads", heads),
                       .head_size = size("head_dim", size("hidden_size") / heads),
                       .most_positions = size("max_position_embeddings", 2048),
                       .rotary_base = (rotary.is_null() ? json : rotary).value("rope_theta", 10000.0),
                       .eps = json.value("rms_norm_eps", 1e-6),
                       .tied = json.value("tie_word_embeddings", false),
                       .stops = Tokens(stops.begin(), stops.end())};
    if (heads % config.key_heads != 0) throw reel::ValueError("num_key_value_heads must divide num_attention_heads");
    return config;
  });
}

Vocabulary read_vocabulary(const std::string& folder) {
  return read_json(folder + "/tokenizer.json", [](const Json& json) {
    const Json& model = json.at("model");
    expect(json, "normalizer", nullptr);
    expect(model, "type", "BPE");
    expect(model, "byte_fallback", false);
    for (const char* key : {"unk_token", "continuing_subword_prefix", "end_of_word_suffix"}) expect(model, key, "");
    Vocabulary vocabulary;
    for (const auto& [spelling, id] : model.at("vocab").items()) vocabulary.ids[spelling] = id;
    for (const Json& merge : model.at("merges")) {
      if (merge.is_array()) {
        vocabulary.merges.emplace_back(merge.at(0), merge.at(1));
      } else {
        const std::string both = merge;
        vocabulary.merges.emplace_back(both.substr(0, both.find(' ')), both.substr(both.find(' ') + 1));
      }
    }
    for (const Json& token : part(json, "added_tokens")) {
      for (const char* key : {"single_word", "lstrip", "rstrip"}) expect(token, key, false);
      vocabulary.added[token.at("content")] = token.at("id");
    }
    vocabulary.patterns = patterns_of(part(json, "pre_tokenizer"));
    vocabulary.whole_words_first = model.value("ignore_merges", false);
    vocabulary.opening = opening_of(part(json, "post_processor"));
    return vocabulary;
  });
}

reel::TensorDict read_weights(const std::string& folder) {
  const std::string index = folder + "/model.safetensors.index.json";
  if (!std::filesystem::exists(index)) return reel::io::load_safetensors(folder + "/model.safetensors");
  const std::set<std::string> shards = read_json(index, [](const Json& json) {
    std::set<std::string> names;
    for (const Json& name : json.at("weight_map"))
      names.insert(std::filesystem::path(name.get<std::string>()).filename());
    return names;
  });
  reel::TensorDict weights;
  for (const std::string& shard : shards) {
    for (const auto& [name, weight] : reel::io::load_safetensors(std::filesystem::path(folder) / shard))
      weights.set(name, weight);
  }
  return weights;
}

}  // namespace example
