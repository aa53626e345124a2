#include <reel/repl/internal/text/captures.h>

#include <reel/repl/internal/text/tokens.h>

#include <algorithm>
#include <map>
#include <set>

namespace reel::repl {
namespace {

// By the indices of their opening brackets.
struct Lambda {
  std::size_t captures;
  std::size_t body;
};

std::vector<Lambda> lambdas_among(const Tokens& tokens) {
  std::vector<Lambda> lambdas;
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    const Token& before = tokens[i - 1];
    const bool is_subscript = (before.is_word() && !before.is("return")) || before.is_any({")", "]"});
    if (!tokens[i].is("[") || is_subscript || !tokens[tokens.after(i)].is_any({"(", "{", "<", "mutable"})) continue;
    std::size_t body = i;
    while (body < tokens.size() && !tokens[body].is("{")) body = tokens.after(body);
    if (body < tokens.size()) lambdas.push_back({i, body});
  }
  return lambdas;
}

bool encloses(const Tokens& tokens, std::size_t open, std::size_t offset) {
  return tokens[open].offset < offset && offset < tokens[tokens[open].partner].offset;
}

bool has_default(const Tokens& tokens, const Lambda& lambda) {
  return tokens[lambda.captures + 1].is_any({"&", "="}) && tokens[lambda.captures + 2].is_any({"]", ","});
}

std::string word_at(std::string_view text, std::size_t offset) {
  return {text.begin() + offset, std::find_if_not(text.begin() + offset, text.end(), is_word_character)};
}

// The blanks are found again by the next compilation.
bool insert_all(Code& code, const std::map<std::size_t, std::string>& insertions) {
  if (insertions.empty()) return false;
  for (auto each = insertions.rbegin(); each != insertions.rend(); ++each) code.local.insert(each->first, each->second);
  code.global = code.local;
  return true;
}

}  // namespace

bool mend_captures(Code& code, const std::vector<Diagnostic>& errors) {
  const Tokens tokens(code.local);
  std::map<std::size_t, std::string> insertions;
  bool has_blanked = false;
  for (const Lambda& lambda : lambdas_among(tokens)) {
    for (const Diagnostic& error : errors) {
      if (error.offset < tokens[lambda.captures].offset ||
          error.offset > tokens[tokens[lambda.captures].partner].offset)
        continue;
      if (error.remedy == Diagnostic::Remedy::capture_by_name) {
        insertions[error.offset] = word_at(code.local, error.offset) + " = ";
      } else if (error.remedy == Diagnostic::Remedy::drop_capture_default && has_default(tokens, lambda)) {
        code.global[tokens[lambda.captures + 1].offset] = ' ';
        if (const Token& comma = tokens[lambda.captures + 2]; comma.is(",")) code.global[comma.offset] = ' ';
        has_blanked = true;
      }
    }
  }
  return insert_all(code, insertions) || has_blanked;
}

bool copy_into_lambdas(Code& code, const std::vector<std::size_t>& variables) {
  const Tokens tokens(code.local);
  std::map<std::size_t, std::string> insertions;
  for (const Lambda& lambda : lambdas_among(tokens)) {
    if (!has_default(tokens, lambda) || !tokens[lambda.captures + 1].is("=")) continue;
    std::set<std::string> names;
    for (const std::size_t offset : variables) {
      if (encloses(tokens, lambda.body, offset)) names.insert(word_at(code.local, offset));
    }
    for (const std::string& name : names)
      insertions[tokens[lambda.captures + 1].end()].append(", ").append(name).append(" = ").append(name);
    if (!names.empty()) break;  // a lambda inside this one will then copy from its copies
  }
  return insert_all(code, insertions);
}

bool needs_global(std::string_view text, std::size_t offset) {
  const Tokens tokens(text);
  const auto cannot_capture = [&](const Lambda& lambda) {
    return encloses(tokens, lambda.body, offset) && !has_default(tokens, lambda);
  };
  const auto starts_class = [](const Token& token) { return token.is_any({"struct", "class", "static"}); };
  return std::ranges::any_of(lambdas_among(tokens), cannot_capture) || std::ranges::any_of(tokens, starts_class);
}

}  // namespace reel::repl
