#include <reel/capi/internal/primitives.h>

#include <reel/capi/internal/boundary.h>
#include <reel/capi/internal/loans.h>
#include <reel/core/dispatch.h>

namespace reel::capi::detail {
namespace {

// A variable of each kind that an attribute may have.
struct Attribute {
  Attr bound(Binder& binder, Attr::Kind kind) {
    const auto read = [&](auto& value) {
      binder.positional(value);
      return Attr(value);
    };
    switch (kind) {
      case Attr::Kind::integer: return read(integer);
      case Attr::Kind::real: return read(real);
      case Attr::Kind::dtype: return read(dtype);
      case Attr::Kind::device: return read(device);
      case Attr::Kind::ints: return read(ints);
      default: return read(shape);
    }
  }

  std::int64_t integer = 0;
  double real = 0;
  DType dtype = float32;
  Device device;
  Ints ints;
  Shape shape;
};

void run(const Overload& self, Binder& binder, Results& results) {
  const Op& op = *self.op;
  std::vector<Tensor> inputs(op.variadic ? 0 : op.inputs);
  for (Tensor& input : inputs) binder.positional(input);
  if (op.variadic) binder.positional(inputs);
  std::vector<Attribute> variables(op.attrs.size());
  std::vector<Attr> attrs;
  attrs.reserve(op.attrs.size());
  for (const AttrSpec& spec : op.attrs) attrs.push_back(variables[attrs.size()].bound(binder, spec.kind));
  if (!binder.is_calling()) return;

  for (int i = 0; op.mutates != nullptr && i < std::ssize(inputs); ++i) {
    if (op.mutates(i)) writable(inputs[i]);
  }
  const Outputs outputs = apply_all(op, std::vector<TensorRef>(inputs.begin(), inputs.end()), attrs);
  results.assign(outputs.begin(), outputs.end());
}

void run_unary(const Overload& self, Binder& binder, Results& results) {
  Tensor x;
  binder.positional(x);
  if (binder.is_calling()) results.push_back(apply(*self.op, {x}));
}

}  // namespace

bool is_plain_unary(const Op& op) { return op.formula.real != nullptr && op.inputs == 1 && op.attrs.empty(); }

void add_plain_unary(Table& table, const Op& op) {
  table.add_overload({.name = op.name, .results = "tensor", .run = run_unary, .op = &op}, "x");
}

void add_primitive(Table& table, const Op& op) {
  std::string names = op.variadic ? " inputs" : "";
  for (int i = 0; !op.variadic && i < op.inputs; ++i)
    names += joined({" input", std::to_string(i), (op.optional & bit(i)) != 0 ? "=none" : ""});
  for (const AttrSpec& spec : op.attrs) {
    // A user's attribute may have any name, but these two characters divide the list.
    names += ' ';
    for (const char each : std::string_view(spec.name)) names += each == ' ' || each == '=' ? '_' : each;
    if (*spec.name == '\0') names += '_';
  }
  table.add_overload({.name = joined({kPrimitivePrefix, op.name}), .results = "tensors", .run = run, .op = &op},
                     std::string_view(names).substr(names.empty() ? 0 : 1));
}

}  // namespace reel::capi::detail
