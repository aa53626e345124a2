#include <reel/repl/internal/sources.h>

#include <reel/core/error.h>
#include <reel/repl/internal/messages.h>
#include <reel/repl/internal/text/pieces.h>
#include <reel/repl/internal/text/tokens.h>

#include <algorithm>
#include <fstream>
#include <ranges>
#include <set>
#include <utility>

namespace reel::repl {
namespace {

namespace fs = std::filesystem;

constexpr std::uintmax_t kLargestFile = 16 << 20;

std::string read_source(const fs::path& path) {
  const auto refuse = [&](const std::string& cause) {
    return IOError("cannot load '" + path.string() + "': " + cause);
  };
  std::error_code error;
  if (fs::file_size(path, error) > kLargestFile) throw refuse(error ? error.message() : "it is larger than 16 MiB");
  std::ifstream file(path, std::ios::binary);
  if (!file) throw refuse("it cannot be opened");
  const std::string bytes{std::istreambuf_iterator<char>(file), {}};
  if (bytes.find('\0') != kNone) throw refuse("it is not UTF-8 text");
  std::string text;
  for (std::size_t i = bytes.starts_with("\xEF\xBB\xBF") ? 3 : 0; i < bytes.size(); ++i) {
    if (bytes.compare(i, 2, "\r\n") != 0) text += bytes[i] == '\r' ? '\n' : bytes[i];
  }
  return text;
}

// What follows the name of a directive of the given kind; nothing for any other token.
std::string_view operand_of(const Token& token, std::string_view kind) {
  if (token.kind != Token::Kind::directive) return {};
  const auto [name, rest] = parts_of_directive(token.text);
  return name == kind ? rest : std::string_view();
}

std::string_view quoted_header(const Token& token) {
  const std::string_view rest = operand_of(token, "include");
  return rest.starts_with('"') ? rest.substr(1, rest.find('"', 1) - 1) : std::string_view();
}

// The compiler does not know which folder the text is from.
std::string with_includes_from(const fs::path& folder, const std::string& source) {
  std::string text = source;
  const Tokens tokens(source);
  for (const Token& token : std::views::reverse(tokens)) {
    const std::string_view header = quoted_header(token);
    std::error_code ignored;
    if (!header.empty() && fs::exists(folder / header, ignored))
      text.replace(header.data() - source.data(), header.size(), folder / header);
  }
  return text;
}

// An include guard would hide the whole text the second time. Its macro stays, and so do the lines' numbers.
std::string without_guard(const std::string& source) {
  const Tokens tokens(source);
  const std::string_view tested = Tokens(operand_of(tokens[0], "ifndef"))[0].text;
  if (tested.empty() || tested != Tokens(operand_of(tokens[1], "define"))[0].text) return source;
  int depth = 0;
  const auto ending = std::ranges::find_if(tokens, [&](const Token& token) {
    const std::string_view name = token.kind == Token::Kind::directive ? parts_of_directive(token.text).first : "";
    depth += name.starts_with("if") ? 1 : name == "endif" ? -1 : 0;
    return depth == 0 || (depth == 1 && name.starts_with("el"));
  });
  if (tokens.end() - ending != 1) return source;
  std::string text = source;
  const auto is_on_line = [](char letter) { return letter != '\n'; };
  for (const Token& token : {tokens[0], *ending})
    std::replace_if(text.data() + token.offset, text.data() + token.end(), is_on_line, ' ');
  return text;
}

}  // namespace

std::string text_to_run(const fs::path& path) {
  return with_includes_from(fs::absolute(path).parent_path(), without_guard(read_source(path)));
}

std::optional<fs::path> file_included_by(std::string_view text, const fs::path& folder) {
  const Tokens tokens(text);
  const std::string_view header = quoted_header(tokens[0]);
  if (tokens.size() != 1 || header.empty()) return {};
  std::error_code error;
  const fs::path file = fs::canonical(folder / header, error);
  return !error && fs::is_regular_file(file, error) ? std::optional(file) : std::nullopt;
}

IncludedFiles::Stamp IncludedFiles::stamp_of(const fs::path& file) {
  std::error_code ignored;
  return {fs::last_write_time(file, ignored), fs::file_size(file, ignored)};
}

void IncludedFiles::add(const fs::path& file) {
  for (std::vector<fs::path> waiting = {file}; !waiting.empty();) {
    const fs::path next = waiting.back();
    waiting.pop_back();
    Entry& entry = files_[next] = {stamp_of(next), stamp_of(next), {}};
    std::string text;
    try {
      text = read_source(next);
    } catch (const IOError&) {
      continue;  // Clang takes larger files, whose own includes then go unwatched
    }
    for (const Token& token : Tokens(text)) {
      if (quoted_header(token).empty()) continue;
      const std::optional<fs::path> inner = file_included_by(token.text, next.parent_path());
      if (!inner) continue;
      entry.includes.push_back(*inner);
      if (!files_.contains(*inner)) waiting.push_back(*inner);
    }
  }
}

bool IncludedFiles::is_stale(const fs::path& file) const {
  std::set<fs::path> seen;
  for (std::vector<fs::path> waiting = {file}; !waiting.empty();) {
    const auto found = files_.find(waiting.back());
    waiting.pop_back();
    if (found == files_.end() || !seen.insert(found->first).second) continue;
    if (stamp_of(found->first) != found->second.read) return true;
    waiting.insert(waiting.end(), found->second.includes.begin(), found->second.includes.end());
  }
  return false;
}

std::string IncludedFiles::notes() {
  std::string lines;
  for (auto& [file, entry] : files_) {
    const Stamp now = stamp_of(file);
    std::error_code ignored;
    if (std::exchange(entry.noted, now) != now && fs::exists(file, ignored))
      lines +=
          "note: '" + printable(file.filename().string()) + "' has changed; enter its #include again to use that\n";
  }
  return lines;
}

}  // namespace reel::repl
