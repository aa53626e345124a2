// The file has a line that names its version, and then each input with "> " before its first line and ". " before
// the others.
#include <reel/repl/internal/terminal/history.h>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fstream>
#include <span>
#include <string_view>
#include <utility>

namespace reel::repl {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kHeading = "reel history 1";
constexpr std::size_t kKeptInputs = 5000;

bool append(const fs::path& path, std::span<const std::string> inputs) {
  std::error_code ignored;
  fs::create_directories(path.parent_path(), ignored);
  const int file = open(path.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (file < 0) return false;
  std::string text = lseek(file, 0, SEEK_END) == 0 ? std::string(kHeading) + '\n' : "";
  for (const std::string& input : inputs) {
    text += "> ";
    for (const char letter : input) text += letter == '\n' ? std::string("\n. ") : std::string(1, letter);
    text += '\n';
  }
  const bool is_whole = write(file, text.data(), text.size()) == std::ssize(text);
  return close(file) == 0 && is_whole;
}

}  // namespace

InputHistory::InputHistory(fs::path file) : file_(std::move(file)) {
  std::ifstream lines(file_);
  std::string line;
  if (std::getline(lines, line) && line != kHeading) {
    file_.clear();  // a later version's, or not ours at all
    return;
  }
  while (std::getline(lines, line)) {
    if (line.starts_with("> ")) inputs_.push_back(line.substr(2));
    if (line.starts_with(". ") && !inputs_.empty()) inputs_.back() += '\n' + line.substr(2);
  }
  if (inputs_.size() <= 2 * kKeptInputs) return;
  inputs_.erase(inputs_.begin(), inputs_.end() - kKeptInputs);
  const fs::path draft = file_.string() + '.' + std::to_string(getpid());
  std::error_code ignored;
  if (append(draft, inputs_)) fs::rename(draft, file_, ignored);
  fs::remove(draft, ignored);
}

bool InputHistory::add(const std::string& input) {
  if (!inputs_.empty() && inputs_.back() == input) return false;
  inputs_.push_back(input);
  if (!file_.empty()) append(file_, {&input, 1});
  return true;
}

}  // namespace reel::repl
