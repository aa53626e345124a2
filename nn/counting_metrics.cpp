// The metrics that add each answer's weight to a table on the device, and work out their figure from it on the host.
#include <reel/core/internal/fail.h>
#include <reel/core/internal/probe.h>
#include <reel/core/ops/arithmetic.h>
#include <reel/core/ops/comparison.h>
#include <reel/core/ops/creation.h>
#include <reel/core/ops/joining.h>
#include <reel/core/ops/math.h>
#include <reel/core/ops/reductions.h>
#include <reel/core/ops/selection.h>
#include <reel/nn/internal/answers.h>
#include <reel/nn/metrics.h>

#include <cmath>
#include <limits>
#include <memory>
#include <numeric>
#include <vector>

namespace reel::nn {
namespace {

using detail::Answers;
using detail::MetricState;

constexpr double kNoFigure = std::numeric_limits<double>::quiet_NaN();

class CountingState : public MetricState {
 public:
  using MetricState::MetricState;

  Tensor counts() const { return counts_.read(); }

  void reset() final { counts_.reset(); }
  double result() const final {
    const Tensor table = counts();
    return any(table != 0).item<bool>() ? figure(table) : kNoFigure;
  }
  TensorDict state_dict() const final { return {{"counts", counts()}}; }
  void load_state_dict(const TensorDict& state) final {
    detail::expect_entries("a table of counts", state, {"counts"});
    const Tensor& stored = state.at("counts");
    if (stored.numel() != 0 && !can_have(stored.shape())) fail<ShapeError>("the counts cannot be ", stored.shape());
    counts_.load(stored);
  }

 protected:
  template <class State>
  static std::shared_ptr<MetricState> without_counts(const State& state) {
    const std::shared_ptr<CountingState> copy = std::make_shared<State>(state);
    copy->counts_ = detail::Totals();
    return copy;
  }

  // A batch is summed by itself first, since a float32 total stops growing by ones at 2^24.
  void add(const Shape& table, const std::vector<Tensor>& positions, const Tensor& weights) {
    const Tensor nothing = zeros(table, {.dtype = weights.dtype(), .device = weights.device()});
    counts_.on(name.c_str(), weights.device(), table) += index_put(nothing, positions, weights, true);
  }

 private:
  virtual double figure(const Tensor& table) const = 0;
  virtual bool can_have(const Shape& table) const = 0;

  detail::Totals counts_;
};

// The position of each element of `x` along axis 1, in a shape that broadcasts to it.
Tensor columns_of(const Tensor& x) {
  if (x.ndim() < 2) return zeros({}, {.dtype = int64, .device = x.device()});
  Shape shape{x.shape()[1]};
  while (shape.size() < x.ndim() - 1) shape.push_back(1);
  return arange(x.size(1), {.device = x.device()}).reshape(shape);
}

std::int64_t column_count(const Tensor& x) { return x.ndim() < 2 ? 1 : x.size(1); }

// A class's or an answer's weight: where it was rightly predicted, where it was predicted, and where it was the target.
struct Tally {
  double hits = 0;
  double predicted = 0;
  double actual = 0;
};

double share(double part, double whole) { return whole != 0 ? part / whole : 0; }
double precision(const Tally& tally) { return share(tally.hits, tally.predicted); }
double recall(const Tally& tally) { return share(tally.hits, tally.actual); }
double f1(const Tally& tally) { return share(2 * tally.hits, tally.predicted + tally.actual); }

// The table has a Tally's three numbers for each class, as [3, C]. One yes-or-no answer makes two classes. For several,
// it has them for the no and the yes of each, as [3, 2, answers].
class TallyState final : public CountingState {
 public:
  TallyState(const char* usual_name, double (*score)(const Tally&), const AverageOptions& options)
      : CountingState(options.name != nullptr ? options.name : usual_name),
        score_(score),
        average_(options.average),
        threshold_(options.threshold) {
    if (name.empty()) fail<ValueError>(usual_name, ": the name is empty");
  }

  std::shared_ptr<MetricState> fresh() const override { return without_counts(*this); }

  void update(const Tensor& output, const Tensor& target, const Tensor& sample_weight) override {
    const Answers answers = read_answers(*this, {output, target, sample_weight}, threshold_);
    check_truth(*this, answers);
    const std::int64_t classes = answers.of_classes ? answers.scores.size(1) : 2;
    if (average_ == Average::binary && classes != 2) {
      fail<ShapeError>(name, ": a binary average needs two classes, but the output ", output.shape(), " has ", classes);
    }
    const Tensor truth = answers.truth.to(int64);
    const Tensor predicted = answers.predicted().to(int64);
    const Tensor weights = answers.weights_or_ones();
    Shape parts{3};
    while (parts.size() <= truth.ndim()) parts.push_back(1);
    Shape table{3, classes};
    std::vector<Tensor> positions{arange(3, {.device = truth.device()}).reshape(parts),
                                  stack({truth, predicted, truth})};
    if (!answers.of_classes && average_ != Average::binary && column_count(truth) > 1) {
      table.push_back(column_count(truth));
      positions.push_back(columns_of(truth));
    }
    add(table, positions, stack({where(truth == predicted, weights, 0), weights, weights}));
  }

 private:
  bool can_have(const Shape& table) const override {
    if (table.size() == 3) return table[0] == 3 && table[1] == 2 && average_ != Average::binary;
    return table.size() == 2 && table[0] == 3 && (table[1] == 2 || average_ != Average::binary);
  }

  double figure(const Tensor& table) const override {
    const bool of_classes = table.ndim() == 2;
    const std::vector<double> numbers = (of_classes ? table : table.select(1, 1)).to_vector<double>();
    const std::size_t count = numbers.size() / 3;
    const auto tally = [&](std::size_t i) { return Tally{numbers[i], numbers[count + i], numbers[2 * count + i]}; };
    const Average average = average_.value_or(of_classes && count == 2 ? Average::binary : Average::macro);
    if (average == Average::binary) return score_(tally(1));

    Tally all;
    double total = 0;
    double weights = 0;
    for (std::size_t i = 0; i < count; ++i) {
      const Tally one = tally(i);
      if (of_classes && one.predicted == 0 && one.actual == 0) continue;
      all = {all.hits + one.hits, all.predicted + one.predicted, all.actual + one.actual};
      const double weight = average == Average::weighted ? one.actual : 1;
      total += weight * score_(one);
      weights += weight;
    }
    return average == Average::micro ? score_(all) : share(total, weights);
  }

  double (*score_)(const Tally&);
  std::optional<Average> average_;
  std::optional<double> threshold_;
};

// The table is [true class, predicted class].
class ConfusionState final : public CountingState {
 public:
  explicit ConfusionState(std::optional<double> threshold)
      : CountingState("balanced_accuracy"), threshold_(threshold) {}

  std::shared_ptr<MetricState> fresh() const override { return without_counts(*this); }

  void update(const Tensor& output, const Tensor& target, const Tensor& sample_weight) override {
    const Answers answers = read_answers(*this, {output, target, sample_weight}, threshold_);
    check_truth(*this, answers);
    const std::int64_t classes = answers.of_classes ? answers.scores.size(1) : 2;
    add({classes, classes}, {answers.truth.to(int64), answers.predicted().to(int64)}, answers.weights_or_ones());
  }

 private:
  bool can_have(const Shape& table) const override { return table.size() == 2 && table[0] == table[1]; }

  double figure(const Tensor& table) const override {
    const Tensor actual = sum(table, 1);
    const Tensor hits = sum(table * eye(table.size(0), {.dtype = float64}), 1);
    const reel::detail::Probed classes_may_be_absent(reel::detail::Region::lenient);
    return (sum(where(actual != 0, hits / actual, 0)) / sum(actual != 0)).item<double>();
  }

  std::optional<double> threshold_;
};

// The table is [class or answer, no or yes, bin]. Bins are even in log(1 + |logit|), and so finest near a logit of 0.
class AucState final : public CountingState {
 public:
  explicit AucState(std::int64_t bins) : CountingState("auc"), bins_(bins) {
    if (bins < 2 || bins > 1 << 24) fail<ValueError>("AUC: bins must be from 2 to 16777216, but is ", bins);
  }

  std::shared_ptr<MetricState> fresh() const override { return without_counts(*this); }

  void update(const Tensor& output, const Tensor& target, const Tensor& sample_weight) override {
    const Answers answers = read_answers(*this, {output, target, sample_weight}, std::nullopt);
    check_truth(*this, answers);
    const reel::detail::Probed sure_answers_are_infinite(reel::detail::Region::lenient);
    const Tensor logits = logits_of(answers);
    const Tensor columns = columns_of(logits);
    const Tensor yes = answers.of_classes ? answers.truth.unsqueeze(1) == columns : answers.truth;
    const Tensor weights = answers.of_classes ? answers.weights_or_ones().unsqueeze(1) : answers.weights_or_ones();

    const Tensor place = sign(logits) * log1p(abs(logits)) / std::log1p(kLargestLogit);
    const Tensor bins = clamp(where(isnan(place), 0, (place + 1) * (0.5 * static_cast<double>(bins_))), 0, bins_ - 1);
    // A score of NaN spoils the figure, instead of passing for the lowest.
    add({column_count(logits), 2, bins_}, {columns, yes.to(int64), bins.to(int64)},
        where(isnan(logits) & (weights != 0), NAN, weights));
  }

 private:
  static constexpr double kLargestLogit = 1000;

  // Of each class against the rest.
  Tensor logits_of(const Answers& answers) const {
    Tensor scores = answers.scores.to(answers.scores.dtype() == float64 ? float64 : float32);
    if (output_kind == OutputKind::class_probabilities || output_kind == OutputKind::binary_probabilities) {
      return log(scores) - log1p(-scores);
    }
    if (!answers.of_classes) return scores;
    // Not log(p / (1 - p)), since p rounds to 1 for a sure answer.
    const auto [top, first] = max(scores, 1, true);
    const Tensor is_top = columns_of(scores) == first;
    const Tensor others = where(is_top, 0, exp(scores - top));
    const Tensor rest = sum(others, 1, true);
    return scores - top - log(where(is_top, rest, 1 + rest - others));
  }

  bool can_have(const Shape& table) const override { return table.size() == 3 && table[1] == 2 && table[2] == bins_; }

  double figure(const Tensor& table) const override {
    std::vector<double> areas;
    for (std::int64_t column = 0; column < table.size(0); ++column) {
      const std::vector<double> counts = table.select(0, column).to_vector<double>();
      double ordered_pairs = 0;
      double no = 0;
      double yes = 0;
      for (std::int64_t bin = 0; bin < bins_; ++bin) {
        ordered_pairs += counts[bins_ + bin] * (no + counts[bin] / 2);
        no += counts[bin];
        yes += counts[bins_ + bin];
      }
      if (no * yes != 0) areas.push_back(ordered_pairs / (no * yes));
    }
    if (areas.empty()) return kNoFigure;
    return std::accumulate(areas.begin(), areas.end(), 0.0) / static_cast<double>(areas.size());
  }

  std::int64_t bins_;
};

}  // namespace

Precision::Precision(const AverageOptions& options)
    : Metric(std::make_shared<TallyState>("precision", precision, options)) {}

Recall::Recall(const AverageOptions& options) : Metric(std::make_shared<TallyState>("recall", recall, options)) {}

F1Score::F1Score(const AverageOptions& options) : Metric(std::make_shared<TallyState>("f1", f1, options)) {}

AUC::AUC(const AUCOptions& options) : Metric(std::make_shared<AucState>(options.bins)) {}

ConfusionMatrix::ConfusionMatrix(const AccuracyOptions& options)
    : Metric(std::make_shared<ConfusionState>(options.threshold)) {}

Tensor ConfusionMatrix::matrix() const {
  const Tensor counts = static_cast<const ConfusionState&>(state()).counts();
  return counts.ndim() == 2 ? counts : counts.reshape({0, 0});
}

}  // namespace reel::nn
