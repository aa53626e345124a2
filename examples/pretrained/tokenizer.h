// Byte-level BPE, as in GPT-2, SmolLM2 and Llama 3.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

namespace example {

using Tokens = std::vector<std::int64_t>;

/// What a tokenizer.json says. Ordinary tokens are spelled with a printable character for each byte.
struct Vocabulary {
  std::unordered_map<std::string, std::int64_t> ids;
  std::vector<std::pair<std::string, std::string>> merges;  ///< The first is tried first.
  std::map<std::string, std::int64_t> added;                ///< Found in the text as they are, before all else.
  std::vector<std::string> patterns;  ///< Each in turn cuts the text before and after its matches.
  bool whole_words_first = false;
  Tokens opening;  ///< What every text starts with.
};

class Tokenizer {
 public:
  explicit Tokenizer(Vocabulary vocabulary);

  /// The text must be UTF-8. A byte that the vocabulary lacks is left out, as Hugging Face's tokenizers do.
  Tokens encode(std::string_view text) const;
  /// A token's bytes, which may be only part of a character.
  std::string decode(std::int64_t token) const;

 private:
  class Pattern;

  void cut(std::string_view text, std::size_t pattern, Tokens& tokens) const;
  void merge(std::string_view word, Tokens& tokens) const;

  Vocabulary vocabulary_;
  std::vector<std::shared_ptr<const Pattern>> patterns_;
  std::vector<std::string> letters_;  // for each byte
  std::unordered_map<std::int64_t, std::string> bytes_;
  // From two tokens to their merge's rank and result.
  std::map<std::pair<std::int64_t, std::int64_t>, std::pair<std::size_t, std::int64_t>> merges_;
};

}  // namespace example
