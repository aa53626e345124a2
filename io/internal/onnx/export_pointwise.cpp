// Pointwise ops. reel converts operands as it loads them, and in ONNX they must all have one dtype.
#include <reel/core/internal/builtin.h>
#include <reel/io/internal/onnx/lowering.h>

#include <algorithm>
#include <cmath>
#include <map>

namespace reel::io::onnx {
namespace {

const std::map<std::string_view, const char*>& namesakes() {
  static const auto* const table = new std::map<std::string_view, const char*>{
      {"abs", "Abs"},     {"acos", "Acos"},         {"acosh", "Acosh"}, {"add", "Add"},         {"asin", "Asin"},
      {"asinh", "Asinh"}, {"atan", "Atan"},         {"atanh", "Atanh"}, {"ceil", "Ceil"},       {"cos", "Cos"},
      {"cosh", "Cosh"},   {"div", "Div"},           {"erf", "Erf"},     {"exp", "Exp"},         {"floor", "Floor"},
      {"log", "Log"},     {"maximum", "Max"},       {"minimum", "Min"}, {"mul", "Mul"},         {"neg", "Neg"},
      {"pow", "Pow"},     {"relu", "Relu"},         {"round", "Round"}, {"sigmoid", "Sigmoid"}, {"sin", "Sin"},
      {"sinh", "Sinh"},   {"softplus", "Softplus"}, {"sqrt", "Sqrt"},   {"sub", "Sub"},         {"tan", "Tan"},
      {"tanh", "Tanh"}};
  return *table;
}

bool fits(const Operand& x, DType dtype) {
  if (x.dtype == dtype || x.dtype < int32) return true;
  return x.is_number && x.constant.defined() && x.constant.to(dtype).item<double>() == x.constant.item<double>();
}

// The operands from `first` on, in a dtype that holds them all and the result.
struct Converted {
  Converted(const Site& s, DType result, int first = 0) : dtype(arithmetic_type(result)) {
    if (!std::all_of(s.inputs.begin() + first, s.inputs.end(), [&](const Operand& x) { return fits(x, dtype); }))
      dtype = is_floating(dtype) ? reel::detail::widened(dtype) : int64;
    for (int i = first; i < std::ssize(s.inputs); ++i) names.push_back(s.input(i, dtype));
  }

  DType dtype;
  Names names;
};

Names namesake(const Site& s) {
  const std::string_view op = namesakes().at(s.op.name);
  const bool is_integer = !is_floating(s.results[0].dtype);
  if (is_integer && (op == "Floor" || op == "Ceil" || op == "Round")) return {s.inputs[0].name};
  const auto [dtype, names] = Converted(s, s.results[0].dtype);
  if (is_integer && op == "Relu") return {s.result(s.out.add("Max", {names[0], s.out.scalar(0, dtype)}), dtype)};
  return {s.result(s.out.add(namesakes().at(s.op.name), names), dtype)};
}

Names comparison(const Site& s) {
  const Names names = Converted(s, reel::detail::result_type({stand_in(s.inputs[0]), stand_in(s.inputs[1])})).names;
  if (s.op.name.starts_with("less")) return {s.out.add(s.op.name == "less" ? "Less" : "LessOrEqual", names)};
  const std::string equal = s.out.add("Equal", names);
  return {s.op.name == "equal" ? equal : s.out.add("Not", {equal})};
}

Names logic(const Site& s) {
  return {s.out.add(s.op.name == "logical_and" ? "And" : "Or", {s.input(0, bool_), s.input(1, bool_)})};
}

Names choice(const Site& s) {
  const auto [dtype, names] = Converted(s, s.results[0].dtype, 1);
  return {s.result(s.out.add("Where", {s.inputs[0].name, names[0], names[1]}), dtype)};
}

// `fmod`, and `floor_divide` of integers. A runtime may crash on an integer divided by 0 or, at the least one, by -1.
Names division(const Site& s) {
  const auto [dtype, names] = Converted(s, s.results[0].dtype);
  Emitter& out = s.out;
  if (is_floating(dtype))
    return s.op.name == "fmod" ? Names{s.result(out.add("Mod", names, {{"fmod", 1}}), dtype)} : Names{};
  const std::string& a = names[0];
  const std::string& b = names[1];
  const std::string zero = out.scalar(0, dtype);
  const std::string is_risky =
      out.add("Or", {out.add("Equal", {b, zero}), out.add("Equal", {b, out.scalar(-1, dtype)})});
  const std::string divisor = out.add("Where", {is_risky, out.scalar(1, dtype), b});
  const std::string truncated = out.add("Div", {a, divisor});
  const std::string rest = out.add("Sub", {a, out.add("Mul", {truncated, divisor})});
  if (s.op.name == "fmod") return {s.result(rest, dtype)};
  const std::string too_high = out.add("Less", {out.add("Mul", {rest, out.add("Sign", {divisor})}), zero});
  const std::string floored = out.add("Sub", {truncated, out.cast({.name = too_high, .dtype = bool_}, dtype)});
  return {s.result(out.add("Where", {is_risky, out.add("Mul", {a, b}), floored}), dtype)};
}

Names converted(const Site& s) { return {s.input(0, s.results[0].dtype)}; }
Names filled(const Site& s) { return {s.out.expand(s.input(0, s.results[0].dtype), s.results[0].shape)}; }

}  // namespace

Lowering pointwise_lowering(std::string_view op) {
  if (namesakes().contains(op)) return namesake;
  if (op == "equal" || op == "not_equal" || op == "less" || op == "less_equal") return comparison;
  if (op == "logical_and" || op == "logical_or") return logic;
  if (op == "fmod" || op == "floor_divide") return division;
  if (op == "full" || op == "full_like") return filled;
  if (op == "copy" || op == "detach" || op == "check_range") return converted;
  return op == "where" ? choice : nullptr;
}

}  // namespace reel::io::onnx
