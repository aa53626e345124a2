// Holding samples out for testing.
#pragma once

#include <reel/data/samples.h>
#include <reel/io/table.h>

#include <cstdint>
#include <string>

namespace reel::data {

/// Options of all the splits.
struct SplitOptions {
  double test_share = 0.2;
  /// Alone decides the split, on every machine. The generator of `manual_seed` is neither used nor advanced.
  std::uint64_t seed = 0;
};

/// Two int64 vectors in shuffled order, which between them have each position once.
struct SplitPositions {
  Tensor train;
  Tensor test;
};

/// The test part has its share of `count`, rounded; each part has at least one.
SplitPositions split_positions(std::int64_t count, const SplitOptions& options = {});

/// The same, with each class of a vector of labels in proportion. Every class keeps a sample to train on.
SplitPositions stratified_positions(const Tensor& labels, const SplitOptions& options = {});

/// `auto [train, test] = data::random_split({x, y});`
Split random_split(const Samples& samples, const SplitOptions& options = {});
/// Stratified by `samples.y`.
Split stratified_split(const Samples& samples, const SplitOptions& options = {});

/// A table in two parts.
struct TableSplit {
  io::Table train;
  io::Table test;
};

/// The same for a table's rows.
TableSplit random_split(const io::Table& table, const SplitOptions& options = {});
/// Stratified by a column. Its missing cells count as one class.
TableSplit stratified_split(const io::Table& table, const std::string& column, const SplitOptions& options = {});

}  // namespace reel::data
