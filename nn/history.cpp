#include <reel/nn/history.h>

#include <reel/core/internal/fail.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <ostream>
#include <utility>

namespace reel::nn {
namespace {

template <class Entries>
auto find(Entries& entries, const std::string& name) {
  return std::ranges::find_if(entries, [&](const auto& entry) { return entry.name == name; });
}

template <class Entry>
const Entry& entry_named(const std::vector<Entry>& entries, const std::string& name) {
  if (const auto found = find(entries, name); found != entries.end()) return *found;
  std::string names;
  for (const Entry& entry : entries) names += message(names.empty() ? "'" : ", '", entry.name, "'");
  fail<ValueError>("no figure is named '", name, "'; there are ", names.empty() ? "none" : names);
}

std::string format_figure(double value) {
  const double size = std::abs(value);
  const bool fixed = size == 0 || (size >= 1e-3 && size < 1e5);
  std::array<char, 32> text{};
  const auto format = fixed ? std::chars_format::fixed : std::chars_format::scientific;
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), value, format, fixed ? 4 : 2).ptr};
}

}  // namespace

Logs::Logs() = default;
Logs::Logs(const Logs& other) = default;
Logs::Logs(Logs&& other) noexcept = default;
Logs::~Logs() = default;

Logs& Logs::operator=(Logs other) noexcept {
  entries_.swap(other.entries_);
  return *this;
}

double Logs::operator[](const std::string& name) const { return entry_named(entries_, name).value; }

bool Logs::contains(const std::string& name) const { return find(entries_, name) != entries_.end(); }

void Logs::set(const std::string& name, double value) {
  if (const auto found = find(entries_, name); found != entries_.end()) {
    found->value = value;
  } else {
    entries_.push_back({name, value});
  }
}

std::string to_string(const Logs& logs) {
  std::string text;
  for (const auto& [name, value] : logs) text += message(text.empty() ? "" : "  ", name, " ", format_figure(value));
  return text;
}

std::ostream& operator<<(std::ostream& out, const Logs& logs) { return out << to_string(logs); }

History::History() = default;
History::History(const History& other) = default;
History::History(History&& other) noexcept = default;
History::~History() = default;

History& History::operator=(History other) noexcept {
  entries_.swap(other.entries_);
  epochs_ = other.epochs_;
  interrupted_ = other.interrupted_;
  return *this;
}

const std::vector<double>& History::operator[](const std::string& name) const& {
  return entry_named(entries_, name).values;
}

std::vector<double> History::operator[](const std::string& name) && { return entry_named(entries_, name).values; }

bool History::contains(const std::string& name) const { return find(entries_, name) != entries_.end(); }

void History::append(const Logs& logs) {
  for (const auto& [name, value] : logs) {
    auto found = find(entries_, name);
    if (found == entries_.end()) found = entries_.insert(found, {name, {}});
    found->values.push_back(value);
  }
  ++epochs_;
}

}  // namespace reel::nn
