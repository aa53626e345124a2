#include "tests/ops/table.h"

namespace reel::test {

Arg Arg::over(double from, double to, double in_steps_of) const {
  Arg arg = *this;
  arg.low = from;
  arg.high = to;
  arg.step = in_steps_of;
  return arg;
}

Arg Arg::tied() const {
  Arg arg = over(-2, 3, 1);
  arg.is_smooth = false;
  return arg;
}

Arg Arg::among(const Values& values) const {
  Arg arg = *this;
  arg.listed = values;
  arg.step = 1;
  arg.is_smooth = false;
  return arg;
}

Arg Arg::any_magnitude() const {
  Arg arg = *this;
  arg.spans_all_magnitudes = true;
  return arg;
}

Arg Arg::mostly_zero() const {
  Arg arg = *this;
  arg.share_of_zeros = 0.93;
  return arg;
}

Arg Arg::as(DTypeRule rule) const {
  Arg arg = *this;
  arg.dtype = rule;
  return arg;
}

Arg Arg::constant() const {
  Arg arg = *this;
  arg.has_gradient = false;
  return arg;
}

Arg Arg::written() const {
  Arg arg = constant();
  arg.is_written = true;
  return arg;
}

Arg in(const Sizes& shape) { return {.shape = shape}; }
Arg exactly(const Sizes& shape, const Values& values) { return {.shape = shape, .listed = values}; }
Arg mask(const Sizes& shape) { return in(shape).over(0, 2, 1).as(always<bool_>); }
Arg absent() { return {.shape = {}, .present = false, .has_gradient = false}; }

Arg positions(const Sizes& shape, std::int64_t low, std::int64_t high) {
  return in(shape).over(static_cast<double>(low), static_cast<double>(high), 1).as(always<int64>);
}

Row& Row::covers(const Words& names) {
  ops = names;
  return *this;
}

Row& Row::on(DTypeFilter filter) {
  takes = filter;
  return *this;
}

Row& Row::gives(DTypeRule rule) {
  result_dtype = rule;
  return *this;
}

Row& Row::within(const Accuracy& bound) {
  accuracy = bound;
  return *this;
}

Row& Row::without_gradient() {
  is_differentiable = false;
  return *this;
}

Row& Row::shaped_by_values() {
  needs_values = true;
  return *this;
}

Row& Row::sample(const std::vector<Arg>& args, const Params& params) {
  samples.push_back({args, params});
  return *this;
}

Row& Row::extreme(const std::vector<Arg>& args, const Params& params) {
  extreme_samples.push_back({args, params});
  return *this;
}

Row& Table::add(const std::string& name, Function function, Reference reference) {
  rows.push_back({name, std::move(function), std::move(reference)});
  for (const Op* op : all_ops()) {
    if (op->name == name.substr(0, name.find(' '))) rows.back().ops = {op->name};
  }
  return rows.back();
}

const Table& op_table() {
  static const Table table = [] {
    Table all;
    add_pointwise_rows(all);
    add_reduction_rows(all);
    add_shaping_rows(all);
    add_arranging_rows(all);
    add_ordering_rows(all);
    add_creation_rows(all);
    add_product_rows(all);
    add_algebra_rows(all);
    add_network_rows(all);
    add_loss_rows(all);
    add_fused_rows(all);
    add_layer_rows(all);
    add_sequence_rows(all);
    add_quantized_rows(all);
    return all;
  }();
  return table;
}

Params from(const Params& params, std::size_t first) {
  return {params.begin() + static_cast<std::ptrdiff_t>(first), params.end()};
}

}  // namespace reel::test
