// The expected figures are worked out by hand; scripts/check-parity compares with scikit-learn.
#include <reel/core/core.h>
#include <reel/graph/capture.h>
#include <reel/nn/losses.h>
#include <reel/nn/metrics.h>

#include <cmath>

#include "tests/support/checks.h"
#include "tests/support/device.h"

namespace reel::test {
namespace {

using namespace nn;

Tensor given(const NestedList& values) { return tensor(values, {.device = test_device()}); }

// Predicts the classes 0, 0, 1, 1, 2, 0, and never 3.
Tensor scores() {
  return given({{3.0, 2.0, 1.0, 0.0},
                {3.0, 1.0, 2.0, 0.0},
                {2.0, 3.0, 1.0, 0.0},
                {1.0, 3.0, 3.0, 0.0},
                {0.0, 1.0, 3.0, 2.0},
                {3.0, 2.0, 2.0, 0.0}});
}
Tensor classes() { return given({0, 0, 1, 2, 0, 2}); }

Tensor logits() { return given({2.0, 1.0, -1.0, 1.0, -3.0, -0.5}); }
Tensor answers() { return given({1, 0, 1, 1, 0, 1}); }
Tensor several_logits() { return stack({logits(), -logits()}, 1); }
Tensor several_answers() { return stack({answers(), given({0, 0, 1, 0, 0, 0})}, 1); }

struct Row {
  Metric metric;
  Tensor (*output)();
  Tensor (*target)();
  double figure;
};

std::vector<Row> rows() {
  using enum Average;
  return {{Accuracy(), scores, classes, 0.5},
          {TopKAccuracy(1), scores, classes, 0.5},
          {TopKAccuracy(2), scores, classes, 4.0 / 6},
          {TopKAccuracy(9), scores, classes, 1},
          {Precision(), scores, classes, (2.0 / 3 + 0.5 + 0) / 3},
          {Recall({macro}), scores, classes, (2.0 / 3 + 1 + 0) / 3},
          {F1Score({micro}), scores, classes, 0.5},
          {F1Score({weighted}), scores, classes, (3 * 2.0 / 3 + 2.0 / 3) / 6},
          {ConfusionMatrix(), scores, classes, (2.0 / 3 + 1 + 0) / 3},
          {AUC(), scores, classes, (6.0 / 9 + 1 + 5.0 / 8) / 3},
          {Precision(), logits, answers, 2.0 / 3},
          {Recall(), logits, answers, 0.5},
          {Recall({.threshold = -0.75}), logits, answers, 0.75},
          {F1Score(), logits, answers, 4.0 / 7},
          {Precision({macro}), logits, answers, 0.5},
          {AUC(), logits, answers, 5.5 / 8},
          {Precision({.threshold = 0}), several_logits, several_answers, 0.5},
          {Recall({micro, 0}), several_logits, several_answers, 0.6},
          {MeanAbsoluteError(), logits, answers, 8.5 / 6}};
}

TEST(Metrics, GiveTheirFiguresOverBatchesAndAcrossALoad) {
  for (auto& [metric, output, target, figure] : rows()) {
    SCOPED_TRACE(metric.name());
    EXPECT_TRUE(metric.is_static());
    EXPECT_EQ(metric.should_rise(), metric.name() != "mae");
    const TensorDict blank = metric.state_dict();
    metric.update(output().narrow(0, 0, 2), target().narrow(0, 0, 2));
    Metric resumed = metric.fresh();
    EXPECT_TRUE(std::isnan(resumed.result()));
    resumed.load_state_dict(metric.state_dict());
    resumed.update(output().narrow(0, 2, 4), target().narrow(0, 2, 4));
    EXPECT_NEAR(resumed.result(), figure, 1e-6);

    metric.reset();
    metric.update(output(), target());
    EXPECT_NEAR(metric.result(), figure, 1e-6);
    metric.load_state_dict(blank);
    EXPECT_TRUE(std::isnan(metric.result()));
  }
}

TEST(Metrics, AreReplayedAlsoAfterAResetOrALoad) {
  for (Row& row : rows()) {
    SCOPED_TRACE(row.metric.name());
    auto update =
        graph::capture([&](const Tensor& output, const Tensor& target) { row.metric.update(output, target); });
    const auto add_pair = [&](std::int64_t first) {
      update(row.output().narrow(0, first, 2).clone(), row.target().narrow(0, first, 2).clone());
    };
    add_pair(4);
    add_pair(4);
    const std::int64_t recordings = update.recordings();
    row.metric.reset();
    add_pair(0);
    const TensorDict state = row.metric.state_dict();
    add_pair(0);
    row.metric.load_state_dict(state);
    add_pair(2);
    add_pair(4);
    EXPECT_NEAR(row.metric.result(), row.figure, 1e-6);
    EXPECT_EQ(update.recordings(), recordings);
  }
}

TEST(Metrics, CountASampleAsOftenAsItsWeight) {
  const Tensor repeats = given({0, 0, 0, 1, 3, 3, 4, 5});
  for (auto& [metric, output, target, figure] : rows()) {
    Metric weighted = metric.fresh();
    weighted.update(output(), target(), given({3, 1, 0, 2, 1, 1}));
    metric.update(index_select(output(), 0, repeats), index_select(target(), 0, repeats));
    EXPECT_NEAR(weighted.result(), metric.result(), 1e-6) << metric.name();
  }
}

TEST(Metrics, LeaveOutTheIgnoredLabelOfSequencesAndReadProbabilities) {
  for (auto& [metric, output, target, figure] : rows()) {
    if (output != scores) continue;
    metric.adapt_to(CrossEntropy({.from_logits = false, .ignore_index = -1}));
    const Tensor padded = cat({classes(), given({-1, -1})}).reshape({2, 4});
    metric.update(softmax(cat({scores(), scores().narrow(0, 0, 2)})).reshape({2, 4, 4}).transpose(1, 2), padded);
    EXPECT_NEAR(metric.result(), figure, 1e-6) << metric.name();
  }
}

TEST(Metrics, TheConfusionMatrixHasARowForEachTrueClass) {
  ConfusionMatrix confusion;
  confusion.update(logits(), answers());
  EXPECT_TRUE(near(confusion.matrix(), tensor({{1, 1}, {2, 2}})));
  EXPECT_TRUE(throws<ShapeError>([&] { confusion.update(scores(), classes()); }, {"classes", "reset"}));
  confusion.reset();
  confusion.update(scores(), classes());
  EXPECT_TRUE(near(confusion.matrix(), tensor({{2, 0, 1, 0}, {0, 1, 0, 0}, {1, 1, 0, 0}, {0, 0, 0, 0}})));
}

TEST(Metrics, AucRanksSureAnswersAndShowsNaN) {
  AUC auc;
  auc.update(given({{0.0, 40.0}, {0.0, 50.0}, {30.0, 0.0}}), given({0, 1, 0}));
  EXPECT_EQ(auc.result(), 1);
  auc.update(given({{0.0, NAN}}), given({0}));
  EXPECT_TRUE(std::isnan(auc.result()));
}

TEST(Metrics, RefuseWhatTheyCannotRead) {
  const auto reading = [](Metric metric, const Tensor& output, const Tensor& target) {
    return [=]() mutable {
      metric.update(output, target);
      metric.result();
    };
  };
  EXPECT_TRUE(throws<IndexError>(reading(F1Score(), scores(), classes() - 1), {"class -1"}));
  EXPECT_TRUE(throws<IndexError>(reading(TopKAccuracy(), scores(), classes() + 2), {"class 4"}));
  EXPECT_TRUE(throws<ShapeError>(reading(Recall({Average::binary}), scores(), classes()), {"recall", "two classes"}));
  EXPECT_TRUE(throws<ShapeError>(reading(TopKAccuracy(), logits(), answers()), {"top_5_accuracy", "[6]"}));
  EXPECT_TRUE(throws<ShapeError>(reading(AUC(), logits().unsqueeze(1), answers()), {"auc", "[6, 1]", "[6]"}));
  EXPECT_TRUE(throws<ValueError>([] { AUC().load_state_dict(Accuracy().state_dict()); }, {"auc", "total"}));
  EXPECT_TRUE(throws<ShapeError>([] { Recall().load_state_dict({{"counts", ones({2, 2})}}); }, {"recall", "[2, 2]"}));
}

TEST(LossClasses, GiveTheirWeightedMeans) {
  const Tensor x = given({{0.0, 2.0}, {-1.0, 0.0}});
  const Tensor y = given({{1, 0}, {0, 1}});
  const Tensor weights = tensor({3, 1});
  const double first = std::log1p(std::exp(2.0));
  const double second = std::log1p(std::exp(-1.0));
  const std::vector<std::pair<Loss, double>> losses{
      {MeanSquaredError(), 17.0 / 4},
      {L1Loss(), 11.0 / 4},
      {Huber({.delta = 1.5}), (3 * (0.5 + 1.875) + 1) / 4},
      {KLDivergence(), (3 * first + second) / 2},
      {BinaryCrossEntropy({.pos_weight = tensor({2, 1})}), (7 * std::log(2) + 3 * first + second) / 4},
      {Loss([](const Tensor& a, const Tensor&, const Tensor& w) { return mean(a * w); }).declare_static(), -0.25}};
  for (const auto& [loss, want] : losses) {
    EXPECT_TRUE(loss.is_static());
    EXPECT_NEAR(loss(x, y, weights).item<double>(), want, 1e-5);
  }
  const CrossEntropy weighted({.class_weight = tensor({1, 4})});
  EXPECT_NEAR(weighted(x, given({0, 1}), weights).item<double>(), (3 * first + 4 * second) / 5, 1e-5);

  const Loss own = [](const Tensor& a, const Tensor& b) { return mean(a - b); };
  EXPECT_FALSE(own.is_static());
  EXPECT_TRUE(throws<ValueError>([&] { own(x, y, weights); }, {"third parameter"}));
}

TEST(LossClasses, ABatchOfIgnoredLabelsHasNoLossAndNoGradient) {
  const Tensor x = scores().requires_grad_();
  const Tensor loss = CrossEntropy({.ignore_index = 9, .label_smoothing = 0.1})(x, full_like(classes(), 9));
  loss.backward();
  EXPECT_EQ(loss.item<double>(), 0);
  EXPECT_TRUE(near(x.grad(), zeros({6, 4})));
}

}  // namespace
}  // namespace reel::test
