#include <reel/repl/internal/messages.h>

#include <reel/repl/internal/text/tokens.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <filesystem>
#include <map>

namespace reel::repl {
namespace {

using Level = Diagnostic::Level;

constexpr int kMostHeaderNotes = 4;
constexpr double kSlowCompileSeconds = 0.1;
constexpr double kCostlyTemplateSeconds = 0.001;
constexpr std::size_t kMostTemplates = 5;

std::string painted(const std::string& text, const char* code, bool color) {
  return color ? "\x1b[" + std::string(code) + 'm' + text + "\x1b[0m" : text;
}

bool starts_character(char byte) { return (static_cast<unsigned char>(byte) & 0xC0) != 0x80; }

std::size_t width_of(std::string_view text) { return std::ranges::count_if(text, starts_character); }

// A header as it is included.
std::string short_path(const std::string& file) {
  const std::string path = std::filesystem::path(file).lexically_normal();
  const std::size_t folder = path.rfind("/include/");
  return folder == kNone ? path : path.substr(folder + std::string_view("/include/").size());
}

std::string render_one(const Diagnostic& diagnostic, bool color) {
  constexpr std::array kLabels = {"note:", "warning:", "error:"};
  constexpr std::array kColors = {"36", "1;33", "1;31"};
  const Place& place = diagnostic.place;
  const auto level = static_cast<std::size_t>(diagnostic.level);
  std::string text;
  if (!place.file.empty()) {
    text = printable(diagnostic.in_input ? place.file : short_path(place.file)) + ':' + std::to_string(place.line);
    text += diagnostic.in_input ? ':' + std::to_string(place.column) + ": " : ": ";
  }
  text += painted(kLabels.at(level), kColors.at(level), color) + ' ' + printable(diagnostic.text) + '\n';
  const std::string_view line = trimmed(diagnostic.source_line);
  if (line.empty()) return text;
  text += "    " + printable(line) + '\n';
  if (!diagnostic.in_input) return text;
  const std::size_t indentation = line.data() - diagnostic.source_line.data();
  const std::size_t column = std::max<std::size_t>(place.column - 1, indentation) - indentation;
  text += "    ";
  for (const char byte : printable(line.substr(0, column))) {
    if (starts_character(byte)) text += byte == '\t' ? '\t' : ' ';
  }
  return text + painted("^", "1;32", color) + '\n';
}

std::string duration(double seconds) {
  const bool is_long = seconds >= 1;
  const double value = is_long ? seconds : 1000 * seconds;
  std::array<char, 32> text = {};
  std::snprintf(text.data(), text.size(), "%.*f %s",
                value >= 100  ? 0
                : value >= 10 ? 1
                              : 2,
                value, is_long ? "s" : "ms");
  return text.data();
}

}  // namespace

std::string printable(std::string_view text) {
  std::string shown;
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    if ((byte >= ' ' && byte != 0x7F) || letter == '\n' || letter == '\t') {
      shown += letter;
    } else {
      shown += {'\\', 'x', "0123456789abcdef"[byte / 16], "0123456789abcdef"[byte % 16]};
    }
  }
  return shown;
}

std::string error_line(const std::string& label, const std::string& text, bool color) {
  if (text.empty()) return painted(label, "1;31", color) + '\n';
  return painted(label + ':', "1;31", color) + ' ' + printable(trimmed(text)) + '\n';
}

std::string render(const std::vector<Diagnostic>& diagnostics, Level level, bool color) {
  std::string text;
  for (auto head = diagnostics.begin(); head != diagnostics.end(); ++head) {
    if (head->level != level) continue;
    text += render_one(*head, color);
    int header_notes = 0;
    for (auto note = head + 1; note != diagnostics.end() && note->level == Level::note; ++note) {
      if (note->place.file.empty() || (!note->in_input && ++header_notes > kMostHeaderNotes)) continue;
      text += render_one(*note, color);
    }
    if (header_notes > kMostHeaderNotes)
      text += "(and " + std::to_string(header_notes - kMostHeaderNotes) + " more notes)\n";
    if (level == Level::error) break;
  }
  return text;
}

std::string render(Timing timing) {
  std::string text = "Compiled in " + duration(timing.compile_seconds) + ", ran in " + duration(timing.run_seconds);
  std::map<std::string, TemplateCost> totals;
  for (const TemplateCost& cost : timing.templates) {
    TemplateCost& total = totals[cost.name];
    total = {cost.name, total.instances + cost.instances, total.seconds + cost.seconds};
  }
  timing.templates.clear();
  for (const auto& [name, total] : totals) {
    if (total.seconds >= kCostlyTemplateSeconds) timing.templates.push_back(total);
  }
  if (timing.compile_seconds < kSlowCompileSeconds) return text;
  text += "\nOptimising took " + duration(timing.optimising_seconds) + " of the compiling";
  if (timing.templates.empty()) return text;
  std::ranges::sort(timing.templates, std::greater(), &TemplateCost::seconds);
  timing.templates.resize(std::min(timing.templates.size(), kMostTemplates));
  std::vector<std::vector<std::string>> rows = {{"Costliest templates", "Instances", "Time"}};
  for (const TemplateCost& cost : timing.templates)
    rows.push_back({cost.name, std::to_string(cost.instances), duration(cost.seconds)});
  return text + '\n' + render_table(rows);
}

std::string render_table(const std::vector<std::vector<std::string>>& rows) {
  std::vector<std::size_t> widths;
  for (const std::vector<std::string>& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], width_of(row[i]));
  }
  std::string text;
  for (const std::vector<std::string>& row : rows) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) line += row[i] + std::string(widths[i] + 2 - width_of(row[i]), ' ');
    text += (text.empty() ? "" : "\n") + line.substr(0, line.find_last_not_of(' ') + 1);
  }
  return text;
}

}  // namespace reel::repl
