#include "tokenizer.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <reel/core/error.h>

#include <algorithm>
#include <set>

namespace example {

class Tokenizer::Pattern {
 public:
  explicit Pattern(const std::string& text) {
    int error = 0;
    PCRE2_SIZE offset = 0;
    code_.reset(pcre2_compile(bytes_of(text), text.size(), PCRE2_UTF | PCRE2_UCP, &error, &offset, nullptr));
    if (!code_) throw reel::ValueError("the tokenizer's pattern is not a regular expression: " + text);
  }

  /// The matches, and what lies between them.
  std::vector<std::string_view> split(std::string_view text) const {
    const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match(pcre2_match_data_create(1, nullptr),
                                                                               pcre2_match_data_free);
    std::vector<std::string_view> pieces;
    for (std::size_t at = 0; at < text.size();) {
      const int status = pcre2_match(code_.get(), bytes_of(text), text.size(), at,
                                     PCRE2_NOTEMPTY | (at > 0 ? PCRE2_NO_UTF_CHECK : 0), match.get(), nullptr);
      if (status <= PCRE2_ERROR_UTF8_ERR1 && status >= PCRE2_ERROR_UTF8_ERR21)
        throw reel::ValueError("the text is not UTF-8");
      if (status < PCRE2_ERROR_NOMATCH) throw reel::ValueError("the tokenizer's pattern gave up on the text");
      const PCRE2_SIZE* found = pcre2_get_ovector_pointer(match.get());
      for (const int side : {0, 1}) {
        const std::size_t edge = status == PCRE2_ERROR_NOMATCH ? text.size() : found[side];
        if (edge > at) pieces.push_back(text.substr(at, edge - at));
        at = edge;
      }
    }
    return pieces;
  }

 private:
  static PCRE2_SPTR bytes_of(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

  std::unique_ptr<pcre2_code, void (*)(pcre2_code*)> code_{nullptr, pcre2_code_free};
};

Tokenizer::Tokenizer(Vocabulary vocabulary) : vocabulary_(std::move(vocabulary)) {
  for (const std::string& pattern : vocabulary_.patterns) patterns_.push_back(std::make_shared<Pattern>(pattern));

  // A byte that is a visible character of Latin-1 stands for itself. The others take the characters from 256 on.
  std::map<std::string, char> byte_of;
  for (int byte = 0, spare = 256; byte < 256; ++byte) {
    const int code = (byte > 32 && byte < 127) || (byte > 160 && byte != 173) ? byte : spare++;
    letters_.push_back(code < 128
                           ? std::string{static_cast<char>(code)}
                           : std::string{static_cast<char>(0xC0 | code >> 6), static_cast<char>(0x80 | (code & 63))});
    byte_of[letters_.back()] = static_cast<char>(byte);
  }
  for (const auto& [spelling, id] : vocabulary_.ids) {
    for (std::size_t at = 0; at < spelling.size();) {
      const std::string letter = spelling.substr(at, (spelling[at] & 0x80) != 0 ? 2 : 1);
      bytes_[id] += byte_of.contains(letter) ? std::string{byte_of[letter]} : letter;
      at += letter.size();
    }
  }
  for (const auto& [text, id] : vocabulary_.added) bytes_[id] = text;

  const auto id_of = [&](const std::string& spelling) {
    const auto found = vocabulary_.ids.find(spelling);
    if (found == vocabulary_.ids.end()) throw reel::ValueError("the tokenizer merges the unknown token " + spelling);
    return found->second;
  };
  std::size_t rank = 0;
  for (const auto& [left, right] : vocabulary_.merges)
    merges_[{id_of(left), id_of(right)}] = {rank++, id_of(left + right)};
}

Tokens Tokenizer::encode(std::string_view text) const {
  Tokens tokens = vocabulary_.opening;
  std::size_t done = 0;
  for (std::size_t at = 0; at < text.size();) {
    const std::pair<const std::string, std::int64_t>* longest = nullptr;
    for (const auto& added : vocabulary_.added) {
      if (!added.first.empty() && text.substr(at).starts_with(added.first)) longest = &added;  // they are sorted
    }
    if (longest == nullptr) {
      ++at;
      continue;
    }
    cut(text.substr(done, at - done), 0, tokens);
    tokens.push_back(longest->second);
    done = at += longest->first.size();
  }
  cut(text.substr(done), 0, tokens);
  return tokens;
}

std::string Tokenizer::decode(std::int64_t token) const { return bytes_.contains(token) ? bytes_.at(token) : ""; }

void Tokenizer::cut(std::string_view text, std::size_t pattern, Tokens& tokens) const {
  if (pattern == patterns_.size()) return merge(text, tokens);
  for (const std::string_view piece : patterns_[pattern]->split(text)) cut(piece, pattern + 1, tokens);
}

// Joins the pair of neighbours with the best rank, the leftmost first, until none is left.
void Tokenizer::merge(std::string_view word, Tokens& tokens) const {
  std::string spelling;
  std::map<std::size_t, std::int64_t> parts;  // by where they start
  for (const unsigned char byte : word) {
    spelling += letters_[byte];
    if (vocabulary_.ids.contains(letters_[byte])) parts.emplace(parts.size(), vocabulary_.ids.at(letters_[byte]));
  }
  if (vocabulary_.whole_words_first && vocabulary_.ids.contains(spelling)) parts = {{0, vocabulary_.ids.at(spelling)}};

  const auto merge_at = [&](auto left) {
    const bool has_right = left != parts.end() && std::next(left) != parts.end();
    return has_right ? merges_.find({left->second, std::next(left)->second}) : merges_.end();
  };
  std::set<std::pair<std::size_t, std::size_t>> waiting;  // rank and start
  const auto consider = [&](auto left) {
    if (const auto found = merge_at(left); found != merges_.end()) waiting.emplace(found->second.first, left->first);
  };
  for (auto part = parts.begin(); part != parts.end(); ++part) consider(part);
  while (!waiting.empty()) {
    const auto [rank, start] = waiting.extract(waiting.begin()).value();
    const auto left = parts.find(start);
    const auto found = merge_at(left);
    if (found == merges_.end() || found->second.first != rank) continue;  // a part has changed since
    left->second = found->second.second;
    parts.erase(std::next(left));
    consider(left);
    if (left != parts.begin()) consider(std::prev(left));
  }
  for (const auto& [start, id] : parts) tokens.push_back(id);
}

}  // namespace example
