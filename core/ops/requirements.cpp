#include <reel/core/internal/requirements.h>

#include <reel/core/internal/builtin.h>

namespace reel::detail {
namespace {

void infer_require(const Call& call, Outputs& /*out*/) {
  if (call.input(0).dtype() != bool_) fail<DTypeError>("require: takes a bool tensor, not ", call.input(0).dtype());
  expect_shape("require", "the values", call.input(1), call.input(0).shape());
  const std::int64_t number = call.attrs[0].integer();
  if (number < 0 || number > static_cast<int>(Requirement::answer))
    fail<ValueError>("require: there is no requirement number ", number);
}

}  // namespace

std::vector<Op> requirement_ops() {
  return {{.name = "require",
           .inputs = 2,
           .attrs = {{"requirement", kInteger}, {"limit", kInteger}},
           .infer = infer_require}};
}

void require(const Tensor& holds, const Tensor& values, Requirement requirement, Dim limit) {
  apply_all(op<"require">(), {holds, values}, {static_cast<int>(requirement), limit});
}

void fail_requirement(std::int64_t requirement, Scalar value, std::int64_t limit, const char* note) {
  const std::string found = is_floating(value.dtype()) ? message(value.real()) : message(value.integer());
  switch (static_cast<Requirement>(requirement)) {
    case Requirement::class_in_range:
      fail<IndexError>("one_hot: class ", found, " is out of range for ", limit, " classes", note);
    case Requirement::probability:
      fail<ValueError>("bernoulli: probabilities must lie from 0 to 1, but one is ", found, note);
    case Requirement::rate:
      fail<ValueError>("poisson: rates must be finite and not negative, but one is ", found, note);
    case Requirement::concentration:
      fail<ValueError>("the concentrations of a gamma, beta or Dirichlet draw must be finite and positive, but one is ",
                       found, note);
    case Requirement::weight:
      fail<ValueError>("multinomial: weights must be finite and not negative, but one is ", found,
                       "\n  for logits, take softmax first", note);
    case Requirement::enough_weights:
      fail<ValueError>("multinomial: a row has ", found, " weights above 0, and needs at least ", limit, note);
    case Requirement::answer:
      fail<ValueError>("a metric reads the output as yes-or-no answers, but a target is ", found,
                       "\n  for classes, give it scores [N, C]", note);
    default: fail<ValueError>("repeat_interleave: the repeats must not be negative, but one is ", found, note);
  }
}

}  // namespace reel::detail
