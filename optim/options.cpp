#include <reel/optim/options.h>

#include <reel/core/internal/fail.h>

#include <algorithm>
#include <utility>

namespace reel::optim {

Options::Entry::Entry(std::string option, Scalar number) : name(std::move(option)), value(number.real()) {}

Options::Options() = default;
Options::Options(const Options& other) = default;
Options& Options::operator=(const Options& other) = default;
Options::~Options() = default;

Options::Options(std::initializer_list<Entry> entries) {
  for (const Entry& entry : entries) set(entry.name, entry.value);
}

double Options::operator[](const std::string& name) const {
  const auto found = std::ranges::find(entries_, name, &Entry::name);
  if (found != entries_.end()) return found->value;
  std::string names;
  for (const Entry& entry : entries_) names += message(names.empty() ? "" : ", ", entry.name);
  fail<ValueError>("there is no option '", name, "'; the options are: ", names);
}

bool Options::contains(const std::string& name) const {
  return std::ranges::find(entries_, name, &Entry::name) != entries_.end();
}

void Options::set(const std::string& name, double value) {
  const auto found = std::ranges::find(entries_, name, &Entry::name);
  if (found == entries_.end()) {
    entries_.emplace_back(name, value);
  } else {
    found->value = value;
  }
}

const Options::Entry* Options::begin() const { return entries_.data(); }
const Options::Entry* Options::end() const { return entries_.data() + entries_.size(); }

}  // namespace reel::optim
