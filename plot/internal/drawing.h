#pragma once

#include <reel/core/tensor.h>
#include <reel/core/terminal.h>
#include <reel/plot/plot.h>

#include <string>
#include <vector>

namespace reel::plot::detail {

/// One kind of figure. Users' texts are kept as they came, and made printable for each medium.
class Drawing {
 public:
  virtual ~Drawing() = default;

  virtual std::string svg() const = 0;
  /// The terminal has at least one column. Lines that are too long are cut by the caller.
  virtual std::vector<std::string> lines(const Terminal& terminal) const = 0;
};

/// The values in row-major order. `who` names the function in errors.
std::vector<double> values_of(const Tensor& x, const std::string& who);

/// That the ends are finite and in order, and for a logarithmic axis positive. `what` is "plot::line: x_range".
void check_range(const Range& range, bool log, const std::string& what);

/// That there are no labels, or `count`.
void check_labels(const Labels& labels, std::size_t count, const std::string& what);

}  // namespace reel::plot::detail
