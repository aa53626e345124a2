#include <reel/nn/loggers.h>

#include <reel/core/internal/fail.h>
#include <reel/io/internal/csv_cell.h>
#include <reel/nn/internal/arguments.h>
#include <reel/nn/internal/event_file.h>
#include <reel/nn/internal/log_file.h>
#include <reel/nn/replicas.h>

#include <array>
#include <charconv>
#include <cmath>
#include <memory>
#include <utility>

namespace reel::nn {
namespace {

// Each figure has the fewest digits that read back as itself. NaN is an empty cell.
std::string csv_row(const Training& training, std::size_t epoch) {
  std::string row = std::to_string(epoch + 1);
  for (const std::string& name : training.log_names) {
    const double value = training.history[name][epoch];
    std::array<char, 32> text{};
    row += ',';
    if (!std::isnan(value)) row.append(text.data(), std::to_chars(text.data(), text.data() + text.size(), value).ptr);
  }
  return row + '\n';
}

}  // namespace

CsvLogger::CsvLogger(std::string path) : path_(std::move(path)) {
  if (path_.empty()) fail<ValueError>("CsvLogger: the path is empty");
}

void CsvLogger::on_train_begin(Training& training) {
  if (!is_leading(training.model)) return;
  std::string text = "epoch";
  for (const std::string& name : training.log_names) text += ',' + io::csv_cell(name);
  text += '\n';
  for (std::size_t epoch = 0; epoch < training.history.epochs(); ++epoch) text += csv_row(training, epoch);
  file_ = std::make_shared<detail::LogFile>(path_, text);
}

void CsvLogger::on_epoch_end(Training& training, const Logs& /*logs*/) {
  if (is_leading(training.model)) file_->append(csv_row(training, training.history.epochs() - 1));
}

void CsvLogger::on_train_end(Training& /*training*/) { file_.reset(); }

TensorBoard::TensorBoard(std::string folder, const TensorBoardOptions& options)
    : folder_(std::move(folder)), options_(options) {
  if (folder_.empty()) fail<ValueError>("TensorBoard: the folder's name is empty");
  detail::expect_at_least("TensorBoard", "every", options.every, 0);
}

void TensorBoard::on_train_begin(Training& training) {
  if (is_leading(training.model)) file_ = std::make_shared<detail::EventFile>(folder_, training.updates + 1);
}

void TensorBoard::on_batch_end(Training& training, const Tensor& loss) {
  if (!is_leading(training.model)) return;
  if (options_.every == 0 || !training.updated || training.updates % options_.every != 0) return;
  Logs figures;
  figures.set("batch_loss", loss.item<double>());
  file_->add(training.updates, figures);
}

void TensorBoard::on_epoch_end(Training& training, const Logs& logs) {
  if (!is_leading(training.model)) return;
  Logs figures = logs;
  if (!figures.contains("lr")) figures.set("lr", training.optimizer.lr());
  file_->add(training.updates, figures);
}

void TensorBoard::on_train_end(Training& /*training*/) { file_.reset(); }

}  // namespace reel::nn
