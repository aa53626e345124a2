// Reading and printing what was measured.
#include <reel/core/internal/fail.h>
#include <reel/core/internal/text_table.h>
#include <reel/debug/internal/measurements.h>
#include <reel/debug/profiler.h>

#include <algorithm>
#include <cmath>
#include <ostream>

namespace reel::debug {
namespace {

using reel::detail::format_bytes;
using reel::detail::format_table;
using reel::detail::TextRow;
using reel::detail::three_digits;
using reel::detail::with_commas;

std::string format_seconds(double seconds) {
  if (seconds <= 0) return "-";
  if (seconds >= 0.9995) return three_digits(seconds) + " s";
  return seconds >= 0.9995e-3 ? three_digits(seconds * 1e3) + " ms" : three_digits(seconds * 1e6) + " us";
}

TextRow row_of(const std::string& label, const Cost& cost, double whole) {
  const double seconds = cost.forward + cost.backward;
  const std::int64_t tenths = whole > 0 ? std::llround(1000 * seconds / whole) : 0;
  return {label,
          cost.calls > 0 ? with_commas(cost.calls) : "",
          format_seconds(cost.forward),
          format_seconds(cost.backward),
          format_seconds(seconds),
          message(tenths / 10, ".", tenths % 10, "%"),
          cost.allocated > 0 ? format_bytes(cost.allocated) : "-",
          cost.peak > 0 ? format_bytes(cost.peak) : "-"};
}

std::string table_of(const char* heading, const std::vector<Cost>& costs, const char* last, const Cost& rest,
                     double whole) {
  std::vector<TextRow> rows{{heading, "Calls", "Forward", "Backward", "Total", "Share", "Allocated", "Peak"}};
  for (const Cost& cost : costs) {
    const std::string type = cost.name.starts_with(cost.type) ? "" : message(" (", cost.type, ")");
    rows.push_back(row_of(message(std::string(2 * std::size_t(cost.depth), ' '), cost.name, type), cost, whole));
  }
  rows.push_back(row_of(last, rest, whole));
  return format_table("lrrrrrrr", rows);
}

Cost between_kernels(const detail::Measurements& measured) {
  Cost rest = measured.outside;
  for (const Cost& scope : measured.scopes) {
    if (scope.depth == 0) detail::add_to(rest, scope);
  }
  for (const Cost& op : measured.ops) {
    rest.forward -= op.forward;
    rest.backward -= op.backward;
  }
  rest.allocated = rest.peak = 0;
  return rest;
}

}  // namespace

void detail::add_to(Cost& total, const Cost& part) {
  total.kernels += part.kernels;
  total.forward += part.forward;
  total.backward += part.backward;
  total.allocated += part.allocated;
  total.peak = std::max(total.peak, part.peak);
}

Profile::Profile(std::shared_ptr<const detail::Measurements> measured) : measured_(std::move(measured)) {}
Profile::Profile(const Profile& other) = default;
Profile& Profile::operator=(const Profile& other) = default;
Profile::~Profile() = default;

double Profile::seconds() const { return measured_->seconds; }
const std::vector<Cost>& Profile::ops() const { return measured_->ops; }
const std::vector<Cost>& Profile::scopes() const { return measured_->scopes; }
void Profile::save_trace(const std::string& path) const { detail::save_chrome_trace(path, *measured_); }

Cost Profile::op(const std::string& name) const {
  const auto found = std::ranges::find(ops(), name, &Cost::name);
  if (found == ops().end()) fail<ValueError>("Profile: no op '", name, "' ran a kernel; ops() lists those that did");
  return *found;
}

Cost Profile::scope(const std::string& name, const std::string& inside) const {
  Cost total;
  std::vector<std::string> around;
  const auto is_around = [&](const std::string& outer) { return std::ranges::count(around, outer) > 0; };
  for (const Cost& each : scopes()) {
    around.resize(each.depth);
    if (each.name == name && (inside.empty() || is_around(inside))) {
      if (total.calls == 0) {
        total = each;
      } else {
        total.calls += each.calls;
        if (!is_around(name)) detail::add_to(total, each);  // or else it is part of what was added
      }
    }
    around.push_back(each.name);
  }
  if (total.calls == 0) {
    fail<ValueError>("Profile: no layer or scope '", name, "' ran", inside.empty() ? "" : " inside '" + inside + "'",
                     "; scopes() lists those that did");
  }
  return total;
}

std::string to_string(const Profile& profile) {
  const detail::Measurements& measured = *profile.measured_;
  std::string text;
  if (!measured.scopes.empty())
    text = table_of("Layer or scope", measured.scopes, "(outside these)", measured.outside, measured.seconds) + "\n";
  text += table_of("Op", measured.ops, "(between kernels)", between_kernels(measured), measured.seconds);
  text += format_seconds(measured.seconds) + " in all\n";
  if (measured.ran_eagerly)
    text += "Captured steps ran op by op, to show their layers. {.replay = true} times replays.\n";
  if (measured.has_replayed) text += "All kernels of a replay count as forward.\n";
  if (measured.dropped_events > 0 && !measured.events.empty())
    text += message("The timeline lacks the last ", with_commas(measured.dropped_events), " events (max_events).\n");
  return text;
}

std::ostream& operator<<(std::ostream& out, const Profile& profile) { return out << to_string(profile); }

}  // namespace reel::debug
