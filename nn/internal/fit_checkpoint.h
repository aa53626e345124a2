// The part of a checkpoint that `fit` adds: where it has got to, its figures, and its callbacks' state.
#pragma once

#include <reel/nn/internal/checkpoint_file.h>
#include <reel/nn/internal/scores.h>
#include <reel/optim/scaler.h>

#include <cstdint>
#include <optional>
#include <string>

namespace reel::nn::detail {

/// A `fit` between two updates.
struct FitState {
  Training& training;
  History& history;
  const FitOptions& options;
  const Batches& batches;
  Scores& scores;
  optim::GradScaler* scaler;
};

/// `pass` is how far the epoch has come; none once it is over.
void save_fit(const std::string& path, const FitState& fit, const std::optional<data::Position>& pass);

/// Goes on from a checkpoint in two stages, so that callbacks can begin between them as they did in the first run.
class Resumption {
 public:
  /// Checks the file against the fit, and puts back the history and the counts.
  Resumption(std::string path, const FitState& fit);

  /// Puts back all the rest. Returns how far the epoch had come, if it had begun.
  std::optional<data::Position> finish() const;

 private:
  std::int64_t count(const char* name) const;
  void expect_same(const char* name, std::int64_t present) const;
  void read_history() const;
  void restore_layers() const;

  std::string path_;
  const FitState& fit_;
  StoredFile file_;
  std::optional<data::Position> pass_;
};

}  // namespace reel::nn::detail
