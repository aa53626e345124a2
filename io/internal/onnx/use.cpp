#include <reel/io/internal/onnx/use.h>

#include <reel/io/internal/input_file.h>

#include <algorithm>
#include <bit>
#include <map>

namespace reel::io::onnx {

Tensor codes_of(const std::vector<Dim>& sizes) {
  Integers codes;
  codes.reserve(sizes.size());
  for (const Dim size : sizes) codes.push_back(size.code());
  return tensor(codes);
}

std::vector<Dim> dims_of(const Value& value) {
  std::vector<Dim> sizes;
  for (const std::int64_t code : value.known.to_vector<std::int64_t>())
    sizes.push_back(value.is_symbolic ? std::bit_cast<Dim>(code) : Dim(code));
  return sizes;
}

bool is_at_most(Dim a, Dim b) {
  if (!a.is_symbolic() && !b.is_symbolic()) return a.code() <= b.code();
  return to_string(b - a).find('-') == std::string::npos;
}

Use::Use(const Node& node, std::int64_t opset, std::vector<Value> inputs, Device device)
    : node_(node), opset_(opset), inputs_(std::move(inputs)), device_(device) {}

Tensors Use::inputs() const {
  Tensors all;
  all.reserve(inputs_.size());
  for (const Value& value : inputs_) all.push_back(value.tensor);
  return all;
}

Tensor Use::values_of(int input) const {
  const Value& value = inputs_[input];
  if (value.known.defined()) return value.known;
  if (value.tensor.device().is_meta())
    fail<NoDataError>("the values of ", excerpt(node_.inputs[input]), " are needed, and come only with a run");
  return value.tensor;
}

std::vector<Dim> Use::dims(int input) const {
  const Tensor given = (*this)[input];
  if (!given.defined() || numel(given.shape()) == 0) return {};
  if (is_floating(given.dtype()))
    fail<DTypeError>(excerpt(node_.inputs[input]), " must hold integers, but is ", given.dtype());
  constexpr std::int64_t kMostListed = 1 << 16;  // a tensor that is only expanded takes no room, but its list would
  const Tensor values = values_of(input);
  if (values.numel() > kMostListed)
    fail<ValueError>(excerpt(node_.inputs[input]), " lists ", values.numel(), " integers, and the limit is ",
                     kMostListed);
  return dims_of({.known = values, .is_symbolic = inputs_[input].is_symbolic});
}

std::vector<Dim> Use::dims(int input, const char* attribute) const {
  if (!has(attribute)) return dims(input);
  if ((*this)[input].defined()) fail<ValueError>("'", attribute, "' is both an attribute and an input");
  const auto& listed = get<Integers>(attribute);
  return {listed.begin(), listed.end()};
}

Dim Use::dim(int input) const {
  const std::vector<Dim> all = dims(input);
  if (all.size() != 1) fail<ShapeError>("input ", input, " must be one integer, but has ", all.size());
  return all[0];
}

double Use::number(int input) const {
  return inputs_[input].is_symbolic ? static_cast<double>(std::int64_t{dim(input)}) : values_of(input).item<double>();
}

const Attribute* Use::find(const char* attribute) const {
  const auto found = std::ranges::find(node_.attributes, std::string_view(attribute), &Attribute::name);
  return found != node_.attributes.end() ? &*found : nullptr;
}

void Use::refuse_attribute(const char* attribute) const {
  fail<ValueError>("the attribute '", attribute, has(attribute) ? "' is of the wrong kind" : "' is missing");
}

std::int64_t Use::integer(const char* attribute, std::int64_t otherwise) const {
  return has(attribute) ? get<std::int64_t>(attribute) : otherwise;
}

double Use::real(const char* attribute, double otherwise) const {
  return has(attribute) ? get<float>(attribute) : otherwise;
}

std::string Use::text(const char* attribute, const char* otherwise) const {
  return has(attribute) ? get<std::string>(attribute) : otherwise;
}

int Use::axis(std::int64_t otherwise) const {
  return reel::detail::existing_axis(node_.op.c_str(), integer("axis", otherwise), (*this)[0]);
}

const Rule* rule_for(const std::string& op) {
  static const auto* const rules = [] {
    auto* all = new std::map<std::string_view, Rule>;
    for (const auto family : {arithmetic_rules, layer_rules, recurrent_rules, shaping_rules, window_rules}) {
      for (const Rule& rule : family()) all->emplace(rule.op, rule);
    }
    return all;
  }();
  const auto found = rules->find(op);
  return found != rules->end() ? &found->second : nullptr;
}

Shape part_of(const Shape& shape, int first, int last) {
  Shape part;
  for (int axis = first; axis < last; ++axis) part.push_back(shape[axis]);
  return part;
}

Shape spliced(const Shape& shape, int axis, const Shape& sizes) {
  Shape result = part_of(shape, 0, axis);
  for (const Dim size : sizes) result.push_back(size);
  for (const Dim size : part_of(shape, axis + 1, shape.size())) result.push_back(size);
  return result;
}

}  // namespace reel::io::onnx
