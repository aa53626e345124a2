#include <reel/nn/internal/progress.h>

#include <reel/core/internal/fail.h>

#include <algorithm>
#include <cmath>
#include <iostream>
#include <vector>

namespace reel::nn::detail {
namespace {

constexpr double kSecondsBetweenDraws = 0.1;
constexpr int kWidestBar = 30;
constexpr int kUsualBar = 8;
constexpr int kNarrowestBar = 4;
constexpr const char* kGap = "  ";
constexpr const char* kClearToEnd = "\x1b[K";

std::string one_decimal(double value) {
  const std::int64_t tenths = std::llround(value * 10);
  return message(tenths / 10, ".", tenths % 10);
}

std::string format_duration(double seconds) {
  const std::int64_t whole = std::llround(seconds);
  if (whole < 60) return message(whole, "s");
  const auto two_units = [](std::int64_t count, const char* large, const char* small) {
    return message(count / 60, large, count % 60 < 10 ? "0" : "", count % 60, small);
  };
  return whole < 3600 ? two_units(whole, "m", "s") : two_units(whole / 60, "h", "m");
}

std::string format_elapsed(double seconds) {
  if (seconds < 0.0995) return message(one_decimal(seconds * 1000), "ms");
  return seconds < 59.5 ? message(one_decimal(seconds), "s") : format_duration(seconds);
}

std::string format_rate(const Progress& progress) {
  const double rate = static_cast<double>(progress.samples_done) / std::max(progress.seconds, 1e-9);
  if (rate >= 1e6) return message(one_decimal(rate / 1e6), "M samples/s");
  if (rate >= 1e3) return message(one_decimal(rate / 1e3), "k samples/s");
  return message(one_decimal(rate), " samples/s");
}

// Padded, so that what follows stays in place as the count grows.
std::string out_of(std::int64_t count, std::int64_t total) {
  const std::string digits = std::to_string(count);
  const std::string all = std::to_string(total);
  return message(std::string(all.size() - std::min(digits.size(), all.size()), ' '), digits, "/", all);
}

std::string epoch_label(const Progress& progress) { return "Epoch " + out_of(progress.epoch + 1, progress.epochs); }

std::string format_bar(double share, int width, const Terminal& terminal) {
  const int filled = static_cast<int>(share * width);
  std::string bar = terminal.color ? "\x1b[32m" : "";
  for (int i = 0; i < filled; ++i) bar += terminal.unicode ? "━" : "=";
  if (terminal.color) bar += "\x1b[0;2m";
  for (int i = filled; i < width; ++i) bar += terminal.unicode ? "─" : ".";
  return terminal.color ? bar + "\x1b[0m" : bar;
}

struct Part {
  std::string text;
  int rank;  // the highest is left out first
};

// In bytes, which are never fewer than columns.
int width_of(const std::vector<Part>& parts) {
  int width = 0;
  for (const Part& part : parts) width += static_cast<int>(part.text.size()) + 2;
  return width;
}

}  // namespace

std::string format_progress(const Progress& progress, const Logs& logs, const Terminal& terminal) {
  const double share = static_cast<double>(progress.batches_done) / static_cast<double>(progress.batches);
  const double batch_seconds = progress.seconds / static_cast<double>(progress.batches_done - progress.batches_before);
  std::vector<Part> parts{
      {out_of(progress.batches_done, progress.batches), 4},
      {format_duration(batch_seconds * static_cast<double>(progress.batches - progress.batches_done)) + " left", 1},
      {format_rate(progress), 3}};
  int figures = 0;
  for (const auto& [name, value] : logs) {
    Logs one;
    one.set(name, value);
    parts.push_back({to_string(one), figures < 2 ? 2 * figures : 3 + figures});
    ++figures;
  }

  // The last column stays empty, since writing there makes some terminals wrap.
  std::string line = epoch_label(progress);
  const int room = terminal.columns - 1 - static_cast<int>(line.size()) - 2;
  while (!parts.empty() && width_of(parts) + kNarrowestBar > room) {
    parts.erase(std::ranges::max_element(parts, {}, &Part::rank));
  }
  if (room < 1) return line.substr(0, terminal.columns - 1);
  // The figures change in width as they go, so the bar's own is set by the terminal alone.
  const int steady_width = std::clamp((terminal.columns - 80) / 2, kUsualBar, kWidestBar);
  line += kGap + format_bar(share, std::min(steady_width, room - width_of(parts)), terminal);
  for (const Part& part : parts) line += kGap + part.text;
  return line;
}

std::string format_epoch(const Progress& progress, const Logs& logs) {
  return message(epoch_label(progress), kGap, format_elapsed(progress.seconds), kGap, format_rate(progress), kGap,
                 to_string(logs));
}

ProgressBar::ProgressBar(std::int64_t epoch, std::int64_t epochs, std::int64_t batches, std::int64_t batches_before)
    : progress_{.epoch = epoch,
                .epochs = epochs,
                .batches = batches,
                .batches_done = batches_before,
                .batches_before = batches_before},
      live_(Terminal::of_standard_output().columns > 0),
      next_draw_(kSecondsBetweenDraws) {}

ProgressBar::~ProgressBar() {
  if (line_open_) std::cout << '\n' << std::flush;
}

void ProgressBar::read_clock() {
  progress_.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
}

bool ProgressBar::advance(std::int64_t samples) {
  ++progress_.batches_done;
  progress_.samples_done += samples;
  read_clock();
  // A bar that is showing is completed, since it stays in view during validation.
  return live_ && (progress_.seconds >= next_draw_ || (line_open_ && progress_.batches_done == progress_.batches));
}

void ProgressBar::draw(const Logs& logs) {
  const Terminal terminal = Terminal::of_standard_output();  // asked each time, as the window may have been resized
  if (terminal.columns == 0) return;
  read_clock();
  std::cout << message("\r", format_progress(progress_, logs, terminal), kClearToEnd) << std::flush;
  line_open_ = true;
  next_draw_ = progress_.seconds + kSecondsBetweenDraws;
}

void ProgressBar::finish(const Logs& logs) {
  if (line_open_) std::cout << '\r' << kClearToEnd;
  std::cout << format_epoch(progress_, logs) << '\n' << std::flush;
  line_open_ = false;
}

}  // namespace reel::nn::detail
