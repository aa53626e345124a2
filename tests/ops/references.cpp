#include "tests/ops/references.h"

#include <cmath>

namespace reel::test::plain {

double total(const Values& values) {
  long double sum = 0;
  for (const double value : values) sum += value;
  return static_cast<double>(sum);
}

double average(const Values& values) { return total(values) / static_cast<double>(values.size()); }

double variance(const Values& values, std::int64_t correction) {
  const double mean = average(values);
  Values squares = values;
  for (double& value : squares) value = (value - mean) * (value - mean);
  return total(squares) / std::fmax(static_cast<double>(std::ssize(values) - correction), 0);
}

std::int64_t first_extreme(const Values& values, double sign) {
  std::int64_t best = 0;
  for (std::int64_t i = 0; i < std::ssize(values); ++i) {
    if (std::isnan(values[i])) return i;
    if (sign * values[i] > sign * values[best]) best = i;
  }
  return best;
}

Array relu(Array x) {
  for (double& value : x.values) value = value < 0 ? 0 : value;
  return x;
}

Array log_softmax(const Array& x, std::int64_t axis) {
  if (x.values.empty()) return x;
  const Array largest = reduce(x, {axis}, true, [](const Values& lane) { return lane[first_extreme(lane, 1)]; });
  const Array shifted = each_element({x, largest}, [](const Values& v) { return v[0] - v[1]; });
  const Array log_total = reduce(shifted, {axis}, true, [](Values lane) {
    for (double& value : lane) value = std::exp(value);
    return std::log(total(lane));
  });
  return each_element({shifted, log_total}, [](const Values& v) { return v[0] - v[1]; });
}

Array negative_log_likelihood(const Array& log_probabilities, const Array& target) {
  const std::int64_t axis = log_probabilities.rank() == 1 ? 0 : 1;
  if (target.rank() == log_probabilities.rank()) {
    const Array terms = each_element({log_probabilities, target}, [](const Values& v) { return -v[0] * v[1]; });
    return reduce(terms, {axis}, false, total);
  }
  return build(target.shape, [&](const Sizes& index) {
    Sizes chosen = index;
    chosen.insert(chosen.begin() + axis, static_cast<std::int64_t>(target.at(index)));
    return -log_probabilities.at(chosen);
  });
}

Array matmul(const Array& a, const Array& b) {
  const std::int64_t rows = a.rank() == 1 ? 1 : a.size(-2);
  const std::int64_t inner = a.size(-1);
  const std::int64_t columns = b.rank() == 1 ? 1 : b.size(-1);
  const auto batches_of = [](const Array& x) {
    return Array{x.rank() > 2 ? Sizes(x.shape.begin(), x.shape.end() - 2) : Sizes{}, {}};
  };
  const Array left_batches = batches_of(a);
  const Array right_batches = batches_of(b);
  Array result{broadcast_sizes(left_batches.shape, right_batches.shape), {}};
  each_index(result.shape, [&](const Sizes& batch) {
    const double* left = a.values.data() + left_batches.position(batch) * rows * inner;
    const double* right = b.values.data() + right_batches.position(batch) * inner * columns;
    for (std::int64_t i = 0; i < rows; ++i) {
      Values row(columns, 0);
      for (std::int64_t k = 0; k < inner; ++k) {
        for (std::int64_t j = 0; j < columns; ++j) row[j] += left[i * inner + k] * right[k * columns + j];
      }
      result.values.insert(result.values.end(), row.begin(), row.end());
    }
  });
  if (a.rank() > 1) result.shape.push_back(rows);
  if (b.rank() > 1) result.shape.push_back(columns);
  return result;
}

Array linear(const Array& x, const Array& weight, const Array& bias) {
  const Array transposed = build({weight.size(1), weight.size(0)},
                                 [&](const Sizes& i) { return weight.values[i[1] * weight.size(1) + i[0]]; });
  const Array product = matmul(x, transposed);
  return bias.present ? each_element({product, bias}, total) : product;
}

namespace {

Sizes output_shape(const Array& x, std::int64_t channels, const Window& window) {
  Sizes shape = {x.size(0), channels};
  for (const int axis : {0, 1}) {
    const std::int64_t reach = window.dilation[axis] * (window.size[axis] - 1) + 1;
    shape.push_back((x.size(2 + axis) + 2 * window.padding[axis] - reach) / window.stride[axis] + 1);
  }
  return shape;
}

// Calls `visit(value, place in the window)` for the cells of one channel under the window of output `at`.
template <class Visit>
void each_cell(const Array& x, const Window& window, const Sizes& at, std::int64_t channel, const Visit& visit) {
  const std::int64_t height = x.shape[2];
  const std::int64_t width = x.shape[3];
  const double* plane = x.values.data() + (at[0] * x.shape[1] + channel) * height * width;
  for (std::int64_t i = 0; i < window.size[0]; ++i) {
    const std::int64_t row = at[2] * window.stride[0] - window.padding[0] + i * window.dilation[0];
    if (row < 0 || row >= height) continue;
    for (std::int64_t j = 0; j < window.size[1]; ++j) {
      const std::int64_t column = at[3] * window.stride[1] - window.padding[1] + j * window.dilation[1];
      if (column >= 0 && column < width) visit(plane[row * width + column], i * window.size[1] + j);
    }
  }
}

}  // namespace

Array conv2d(const Array& x, const Array& weight, const Array& bias, const Window& window, std::int64_t groups) {
  const std::int64_t depth = weight.size(1);
  const std::int64_t taps = count_of(window.size);
  return build(output_shape(x, weight.size(0), window), [&](const Sizes& at) {
    const std::int64_t group = at[1] / (weight.size(0) / groups);
    double sum = bias.present ? bias.values[at[1]] : 0;
    for (std::int64_t c = 0; c < depth; ++c) {
      const double* filter = weight.values.data() + (at[1] * depth + c) * taps;
      each_cell(x, window, at, group * depth + c, [&](double value, std::int64_t tap) { sum += value * filter[tap]; });
    }
    return sum;
  });
}

Array pool2d(const Array& x, const Window& window, const std::function<double(const Values&)>& formula) {
  Values cells;
  return build(output_shape(x, x.size(1), window), [&](const Sizes& at) {
    cells.clear();
    each_cell(x, window, at, at[1], [&](double value, std::int64_t /*tap*/) { cells.push_back(value); });
    return formula(cells);
  });
}

Array standardise(const Array& x, const Array& mean, const Array& variance, const Array& weight, const Array& bias,
                  double eps) {
  return each_element(
      {x, mean, variance, weight.present ? weight : Array{{}, {1}}, bias.present ? bias : Array{{}, {0}}},
      [=](const Values& v) { return (v[0] - v[1]) / std::sqrt(v[2] + eps) * v[3] + v[4]; });
}

}  // namespace reel::test::plain
