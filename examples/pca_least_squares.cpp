// Principal component regression: 60 noisy sensors measure 3 hidden causes, and there are only 80 samples to fit.
#include <reel/reel.h>

#include <iomanip>
#include <iostream>

#include "arguments.h"

using namespace reel;

namespace {

Tensor with_intercept(const Tensor& x) { return cat({x, ones({x.size(0), 1}, {.device = x.device()})}, 1); }

void regress(const example::Arguments& arguments) {
  const TensorOptions on_device{.device = arguments.device};
  const Tensor mixing = randn({3, 60}, on_device);
  const Tensor effects = tensor({2.F, -1.F, 0.5F}, on_device);
  const auto measure = [&](int count) {
    const Tensor causes = randn({count, 3}, on_device);
    return data::Samples{.x = matmul(causes, mixing) + 0.3 * randn({count, 60}, on_device),
                         .y = matmul(causes, effects) + 1 + 0.5 * randn({count}, on_device)};
  };
  const data::Samples train = measure(80);
  const data::Samples test = measure(2000);

  const auto test_error = [&](const Tensor& train_features, const Tensor& test_features) {
    const Tensor weights = linalg::lstsq(with_intercept(train_features), train.y).solution;
    return sqrt(mse_loss(matmul(with_intercept(test_features), weights), test.y)).item<float>();
  };
  ml::PCA pca({.variance = 0.9});
  const Tensor coordinates = pca.fit_transform(train.x);

  std::cout << std::fixed << std::setprecision(3) << "Components for 90% of the variance: " << coordinates.size(1)
            << '\n'
            << "Their shares: " << pca.explained_variance_ratio() << '\n'
            << "Test error on all sensors: " << test_error(train.x, test.x) << '\n'
            << "Test error on the components: " << test_error(coordinates, pca.transform(test.x)) << '\n'
            << "The noise alone gives 0.500.\n";
}

}  // namespace

int main(int argc, char** argv) {
  return example::run(
      argc, argv, {.name = "pca_least_squares", .summary = "Fits least squares to principal components.", .epochs = 0},
      regress);
}
