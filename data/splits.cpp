#include <reel/data/splits.h>

#include <reel/core/internal/fail.h>
#include <reel/core/internal/philox.h>
#include <reel/core/ops/creation.h>
#include <reel/core/ops/selection.h>
#include <reel/data/categories.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <queue>

namespace reel::data {
namespace {

std::vector<std::int64_t> shuffled(std::int64_t count, std::uint64_t seed) {
  constexpr std::uint64_t kOwnDraw = ~std::uint64_t{0};  // one that no generator reaches
  std::vector<std::int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  for (std::int64_t i = 1; i < count; ++i) {
    const reel::detail::PhiloxBlock words = reel::detail::philox(seed, kOwnDraw, i);
    std::swap(order[i], order[((std::uint64_t{words[1]} << 32) | words[0]) % (i + 1)]);
  }
  return order;
}

SplitPositions split_classes(const std::vector<std::int64_t>& labels, const SplitOptions& options) {
  const std::int64_t count = std::ssize(labels);
  if (!(options.test_share > 0 && options.test_share < 1)) {
    fail<ValueError>("split: test_share must lie between 0 and 1, but is ", options.test_share);
  }
  if (count < 2) fail<ValueError>("split: there must be at least 2 samples, but there are ", count);
  const std::vector<std::int64_t> order = shuffled(count, options.seed);

  // Classes are numbered as the shuffle meets them, so that the seed settles ties between them too.
  struct Class {
    std::int64_t size = 0;
    std::int64_t held_out = 0;
  };
  std::map<std::int64_t, std::size_t> numbers;
  std::vector<Class> classes;
  for (const std::int64_t position : order) {
    const auto [entry, is_new] = numbers.emplace(labels[position], classes.size());
    if (is_new) classes.emplace_back();
    ++classes[entry->second].size;
  }
  if (std::ssize(classes) == count)
    fail<ValueError>("split: no label occurs twice, so there are no classes to stratify by");

  // Each place goes to the class that is furthest behind its share.
  std::priority_queue<std::pair<double, std::size_t>> claims;
  const auto claim = [&](std::size_t number) {
    const auto [size, held_out] = classes[number];
    if (held_out + 1 < size)
      claims.emplace((options.test_share * static_cast<double>(size)) - static_cast<double>(held_out), number);
  };
  for (std::size_t number = 0; number < classes.size(); ++number) claim(number);
  for (std::int64_t left = std::max(1LL, std::llround(options.test_share * static_cast<double>(count)));
       left > 0 && !claims.empty(); --left) {
    const std::size_t number = claims.top().second;
    claims.pop();
    ++classes[number].held_out;
    claim(number);
  }

  std::vector<std::int64_t> train;
  std::vector<std::int64_t> test;
  for (const std::int64_t position : order) {
    (classes[numbers.at(labels[position])].held_out-- > 0 ? test : train).push_back(position);
  }
  return {tensor(train), tensor(test)};
}

std::int64_t count_of(const Samples& samples) {
  if (samples.x.ndim() == 0 || samples.y.ndim() == 0 || samples.x.size(0) != samples.y.size(0)) {
    fail<ShapeError>("split: x ", samples.x.shape(), " and y ", samples.y.shape(), " must have the same first axis");
  }
  return samples.x.size(0);
}

Split taken(const Samples& samples, const SplitPositions& positions) {
  const auto rows = [](const Tensor& all, const Tensor& at) { return index_select(all, 0, at.to(all.device())); };
  const auto part = [&](const Tensor& at) { return Samples{rows(samples.x, at), rows(samples.y, at)}; };
  return {part(positions.train), part(positions.test)};
}

TableSplit taken(const io::Table& table, const SplitPositions& positions) {
  return {table.take(positions.train), table.take(positions.test)};
}

}  // namespace

SplitPositions split_positions(std::int64_t count, const SplitOptions& options) {
  return split_classes(std::vector<std::int64_t>(std::max<std::int64_t>(count, 0)), options);
}

SplitPositions stratified_positions(const Tensor& labels, const SplitOptions& options) {
  if (labels.ndim() == 0 || labels.numel() != labels.size(0)) {
    fail<ShapeError>("split: the labels must be [N] or [N, 1], but are ", labels.shape());
  }
  if (is_floating(labels.dtype())) {
    for (const double label : labels.to_vector<double>()) {
      if (label != std::trunc(label) || std::isinf(label))
        fail<ValueError>("split: the label ", label, " is not a class");
    }
  }
  return split_classes(labels.to_vector<std::int64_t>(), options);
}

Split random_split(const Samples& samples, const SplitOptions& options) {
  return taken(samples, split_positions(count_of(samples), options));
}

Split stratified_split(const Samples& samples, const SplitOptions& options) {
  count_of(samples);
  return taken(samples, stratified_positions(samples.y, options));
}

TableSplit random_split(const io::Table& table, const SplitOptions& options) {
  return taken(table, split_positions(table.rows(), options));
}

TableSplit stratified_split(const io::Table& table, const std::string& column, const SplitOptions& options) {
  const std::vector<std::string> cells = table.text(column);
  const Categories classes = Categories::of(cells);
  std::vector<std::int64_t> labels(cells.size());
  std::ranges::transform(cells, labels.begin(), [&](const std::string& cell) { return classes.find(cell); });
  return taken(table, split_classes(labels, options));
}

}  // namespace reel::data
