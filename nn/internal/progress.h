// What `fit` prints.
#pragma once

#include <reel/core/terminal.h>
#include <reel/nn/history.h>

#include <chrono>
#include <cstdint>
#include <string>

namespace reel::nn::detail {

/// How far one epoch has come.
struct Progress {
  std::int64_t epoch = 0;  ///< Counted from 0.
  std::int64_t epochs = 0;
  std::int64_t batches = 0;
  std::int64_t batches_done = 0;
  std::int64_t samples_done = 0;
  double seconds = 0;
  std::int64_t batches_before = 0;  ///< Of those done, the ones before a resume, which took none of the seconds.
};

/// The live line. It fits the terminal without wrapping, by leaving out its least useful parts.
std::string format_progress(const Progress& progress, const Logs& logs, const Terminal& terminal);
/// The line that stays once an epoch is over.
std::string format_epoch(const Progress& progress, const Logs& logs);

/// One epoch's bar on standard output. Where that is no terminal, only the last line is written.
class ProgressBar {
 public:
  ProgressBar(std::int64_t epoch, std::int64_t epochs, std::int64_t batches, std::int64_t batches_before);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  /// Ends an unfinished line, so that an error message starts on its own.
  ~ProgressBar();

  /// Counts a batch. Returns whether it is time to draw.
  bool advance(std::int64_t samples);
  /// A device may lag far behind the batches counted, so the time is true only once its logs have been read.
  void read_clock();
  void draw(const Logs& logs);
  void finish(const Logs& logs);

 private:
  Progress progress_;
  bool live_;
  bool line_open_ = false;
  double next_draw_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace reel::nn::detail
