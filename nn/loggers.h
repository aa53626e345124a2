// Callbacks that write fit's figures to files.
#pragma once

#include <reel/core/std_handles.h>
#include <reel/nn/callbacks.h>

#include <cstdint>
#include <string>

namespace reel::nn {

namespace detail {
class EventFile;
class LogFile;
}  // namespace detail

/// Writes a row for each epoch: its number, counted from 1, and its figures. Each `fit` starts the file anew, and a
/// resumed one starts it with the epochs in its checkpoint.
class CsvLogger : public Callback {
 public:
  explicit CsvLogger(std::string path);

  void on_train_begin(Training& training) override;
  void on_epoch_end(Training& training, const Logs& logs) override;
  void on_train_end(Training& training) override;

 private:
  std::string path_;
  std::shared_ptr<detail::LogFile> file_;
};

/// Options of TensorBoard.
struct TensorBoardOptions {
  /// Also writes "batch_loss" whenever the number of updates is a multiple of this, which waits for the device.
  std::int64_t every = 0;
};

/// Writes each epoch's figures and "lr" to a new event file in `folder`, against the number of updates.
class TensorBoard : public Callback {
 public:
  explicit TensorBoard(std::string folder, const TensorBoardOptions& options = {});

  void on_train_begin(Training& training) override;
  void on_batch_end(Training& training, const Tensor& loss) override;
  void on_epoch_end(Training& training, const Logs& logs) override;
  void on_train_end(Training& training) override;

 private:
  std::string folder_;
  TensorBoardOptions options_;
  std::shared_ptr<detail::EventFile> file_;
};

}  // namespace reel::nn
