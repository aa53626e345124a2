// Slips that would train or score wrongly with no sign of it.
#include "tests/nn/models.h"

namespace reel::test {
namespace {

using namespace nn;

std::string warnings_of(Layer& model, const Tensor& x, const Tensor& y, FitOptions options = {}) {
  options.verbose = false;
  testing::internal::CaptureStderr();
  model.fit(x, y, options);
  return testing::internal::GetCapturedStderr();
}

TEST(ClassesLast, AreRefusedWithTheWayOut) {
  const Tensor x = randn({8, 5, 2});
  const Tensor labels = randint(3, {8, 5});
  Sequential logits{Dense(3)};
  logits.compile(optim::SGD(), CrossEntropy());
  EXPECT_TRUE(throws<ShapeError>([&] { logits.fit(x, labels); }, {"5 labels", "nn::Transpose()"}));
  EXPECT_TRUE(throws<ShapeError>([&] { logits.evaluate(x, one_hot(labels, 3).to(float32)); }, {"nn::Transpose()"}));

  Sequential probabilities{Dense(5), Softmax()};
  probabilities.compile(optim::SGD(), CrossEntropy({.from_logits = false}));
  EXPECT_TRUE(throws<ShapeError>([&] { probabilities.fit(x, labels); }, {"last axis", "nn::Transpose()"}));
}

TEST(ClassesLast, AreWarnedOfIfBothAxesFitAndTrainOnceTransposed) {
  const Tensor x = randn({64, 3, 3});
  const Tensor labels = argmax(x, -1);
  Sequential doubtful{Dense(3)};
  doubtful.compile(optim::SGD(), CrossEntropy());
  EXPECT_TRUE(mentions(warnings_of(doubtful, x, labels), {"classes last", "nn::Transpose()"}));

  Sequential tagger{Dense(3), Transpose()};
  tagger.compile(optim::Adam({.lr = 0.1}), CrossEntropy(), {Accuracy()});
  EXPECT_EQ(warnings_of(tagger, x, labels, {.epochs = 40}), "");
  const auto share = mean((argmax(tagger[0](x), -1) == labels).to(float64)).item<double>();
  EXPECT_GT(share, 0.9);
  EXPECT_NEAR(tagger.evaluate(x, labels)["accuracy"], share, 1e-9);
  EXPECT_NEAR(tagger.evaluate(x, one_hot(labels, 3).to(float32).transpose(1, 2))["accuracy"], share, 1e-9);
}

TEST(Metrics, RefuseLabelsForScoresAndQuantitiesForAnswers) {
  const Tensor labels = tensor({2, 1, 2, 1});
  for (Metric metric : std::vector<Metric>{Accuracy(), F1Score(), ConfusionMatrix(), AUC()}) {
    EXPECT_TRUE(throws<DTypeError>([&] { metric.update(3 - labels, labels); }, {metric.name(), "argmax"}));
    EXPECT_TRUE(throws<ValueError>([&] { metric.update(ones({4}), labels); }, {"yes-or-no", "is 2"}));
    metric.adapt_to(CrossEntropy());
    EXPECT_TRUE(throws<DTypeError>([&] { metric.update(labels, labels); }, {"argmax"}));
  }
  Accuracy accuracy;
  accuracy.update(tensor({0.5, -2.0}), tensor({-1.0, -1.0}));
  accuracy.update(tensor({true, false}), tensor({true, false}));
  EXPECT_EQ(accuracy.result(), 0.75);
}

TEST(Fit, WarnsOnceOfTheRateThatAScheduleLeftAtZero) {
  const Tensor x = randn({4, 2});
  Sequential model{Dense(2)};
  model.compile(optim::SGD({.lr = 0.1}), MeanSquaredError());
  Scheduler cosine(optim::CosineAnnealingLR({.total_steps = 2}));
  EXPECT_EQ(warnings_of(model, x, x, {.epochs = 2, .callbacks = {cosine}}), "");
  const std::string text = warnings_of(model, x, x, {.epochs = 3});
  EXPECT_TRUE(mentions(text, {"learning rate was 0", "epoch 1", "set_lr"}));
  EXPECT_EQ(text.find("epoch 2"), std::string::npos);
  model.optimizer().set_lr(0.1);
  EXPECT_EQ(warnings_of(model, x, x), "");
}

}  // namespace
}  // namespace reel::test
