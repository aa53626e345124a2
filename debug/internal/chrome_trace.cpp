// The Trace Event Format: complete events ("X") that nest by their times, and counters ("C").
#include <reel/core/internal/fail.h>
#include <reel/core/internal/text_table.h>
#include <reel/debug/internal/measurements.h>
#include <reel/io/internal/atomic_file.h>

#include <map>
#include <utility>

namespace reel::debug::detail {
namespace {

// Printable text is valid UTF-8 without control characters, so only two others need an escape.
std::string json_string(const std::string& text) {
  std::string json = "\"";
  for (const char c : reel::detail::printable(text)) {
    if (c == '"' || c == '\\') json += '\\';
    json += c;
  }
  return json + '"';
}

std::string microseconds(std::int64_t nanoseconds) {
  return message(nanoseconds / 1000, ".", std::to_string(1000 + nanoseconds % 1000).substr(1));
}

std::string entry(const char* phase, const std::string& name, const std::string& fields, const std::string& arguments) {
  return message(R"({"ph":")", phase, R"(","name":)", json_string(name), R"(,"pid":1,"tid":1,)", fields, R"("args":{)",
                 arguments, "}}");
}

std::string bar_of(const Event& event, const Place& place) {
  const auto bar = [&](const std::string& name, const char* category, const std::string& arguments) {
    return entry("X", name,
                 message(R"("cat":")", category, R"(","ts":)", microseconds(event.start), R"(,"dur":)",
                         microseconds(event.end - event.start), ","),
                 arguments);
  };
  const std::string scope = R"("scope":)" + json_string(place.name);
  switch (event.kind) {
    case Event::Kind::backward: return bar("backward", "backward", "");
    case Event::Kind::rule:
      return bar(message(place.name, place.name.empty() ? "" : ": ", event.op->name, " gradient"), "backward", scope);
    case Event::Kind::kernel:
      return bar(event.op->name, "op",
                 message(scope, R"(,"inputs":)", json_string(*event.inputs), R"(,"device":")", event.device,
                         R"(","allocated":)", event.allocated));
    default:
      if (place.type.empty()) return bar(place.name, "scope", "");
      return bar(place.is_model ? place.name : message(place.name, " (", place.type, ")"), "layer", "");
  }
}

}  // namespace

void save_chrome_trace(const std::string& path, const Measurements& measured) {
  constexpr std::size_t kPiece = 1 << 16;
  io::AtomicFile file(path);
  std::string text =
      message(R"({"otherData":{"format":"reel.trace","version":1,"dropped_events":)", measured.dropped_events, "},\n",
              R"("displayTimeUnit":"ns","traceEvents":[)", "\n", entry("M", "process_name", "", R"("name":"reel")"),
              ",\n", entry("M", "thread_name", "", R"("name":"profiled thread")"));
  std::map<std::string, std::int64_t> in_use;
  for (const Event& event : measured.events) {
    text += ",\n" + bar_of(event, measured.places[event.place]);
    if (event.kind == Event::Kind::kernel) {
      const std::string counter = message("memory on ", event.device);
      if (std::exchange(in_use[counter], event.in_use) != event.in_use) {
        text += ",\n" + entry("C", counter, message(R"("ts":)", microseconds(event.end), ","),
                              message(R"("bytes":)", event.in_use));
      }
    }
    if (text.size() < kPiece) continue;
    file.write(text.data(), text.size());
    text.clear();
  }
  text += "\n]}\n";
  file.write(text.data(), text.size());
  file.commit();
}

}  // namespace reel::debug::detail
