// The rows for making tensors, for arithmetic, and for reducing and arranging them.
#include <reel/capi/internal/functions.h>

#include <reel/capi/internal/loans.h>
#include <reel/core/core.h>

#include <functional>
#include <optional>

namespace reel::capi::detail {

REEL_OPTIONS(TensorOptions, o.dtype, o.device, o.requires_grad)
REEL_OPTIONS(Tolerance, o.rtol, o.atol, o.equal_nan)
REEL_OPTIONS(PadOptions, o.mode, o.value)
REEL_OPTIONS(VarianceOptions, o.correction, o.keepdim)
REEL_OPTIONS(linalg::TriangularOptions, o.upper, o.unit_diagonal)

static void give(Into into, const Unique& x) { into.results = {x.values, x.inverse, x.counts}; }
static void give(Into into, const linalg::SignAndLog& x) { into.results = {x.sign, x.logabsdet}; }
static void give(Into into, const linalg::QR& x) { into.results = {x.q, x.r}; }
static void give(Into into, const linalg::LU& x) { into.results = {x.p, x.l, x.u}; }
static void give(Into into, const linalg::Eigenpairs& x) { into.results = {x.eigenvalues, x.eigenvectors}; }
static void give(Into into, const linalg::SVD& x) { into.results = {x.u, x.s, x.vh}; }
static void give(Into into, const linalg::LeastSquares& x) {
  into.results = {x.solution, x.residuals, x.rank, x.singular_values};
}

namespace {

using Unary = Tensor(X);
using Binary = Tensor(X, X);
using WithNumber = Tensor(X, Scalar);
using Made = const TensorOptions&;
using OptionalInt = std::optional<Int>;

template <class Operator>
void add_operator(Table& t, const char* name) {
  t.add<Binary>(name, "a b", [](X a, X b) { return Operator()(a, b); });
  t.add<WithNumber>(name, "a b", [](X a, Scalar b) { return Operator()(a, b); });
  t.add<Tensor(Scalar, X)>(name, "a b", [](Scalar a, X b) { return Operator()(a, b); });
}

void add_creation(Table& t) {
  t.add("empty", "shape", empty);
  t.add("zeros", "shape", zeros);
  t.add("ones", "shape", ones);
  t.add("full", "shape value", full);
  t.add("zeros_like", "model", zeros_like);
  t.add("ones_like", "model", ones_like);
  t.add("full_like", "model value", full_like);
  t.add<Tensor(Scalar, Made)>("arange", "stop", arange);
  t.add<Tensor(Scalar, Scalar, Scalar, Made)>("arange", "start stop step=1", arange);
  t.add("linspace", "start stop count", linspace);
  t.add("eye", "size", eye);
}

void add_random(Table& t) {
  t.add<Tensor(const std::string&)>("generator_state", "device=none", [](const std::string& device) {
    return generator_state(device.empty() ? Device() : Device(device));
  });
  t.add("rand", "shape", rand);
  t.add("randn", "shape", randn);
  t.add("rand_like", "model", rand_like);
  t.add("randn_like", "model", randn_like);
  t.add<Tensor(Int, Dim, const Shape&, Made)>("randint", "low high shape", randint);
  t.add<Tensor(Dim, const Shape&, Made)>("randint", "high shape", randint);
  t.add("randperm", "count", randperm);
  t.add("uniform", "low high shape", uniform);
  t.add("normal", "mean stddev shape", normal);
  t.add("truncated_normal", "mean stddev low high shape", truncated_normal);
  t.add("exponential", "rate shape", exponential);
  t.add<Tensor(double, const Shape&, Made)>("bernoulli", "p shape", bernoulli);
  t.add<Unary>("bernoulli", "probabilities", bernoulli);
  t.add("poisson", "rates", poisson);
  t.add("rand_gamma", "concentrations", rand_gamma);
  t.add("rand_beta", "alpha beta", rand_beta);
  t.add("rand_dirichlet", "concentrations", rand_dirichlet);
  t.add("multinomial", "weights count replacement=false", multinomial);
}

Tensor sliced(X x, Int axis, OptionalInt start, OptionalInt stop, Int step) {
  const auto bound = [](OptionalInt at) { return at ? indexing::Bound(*at) : indexing::Bound(indexing::_); };
  return x.transpose(0, axis)[indexing::slice(bound(start), bound(stop), step)].transpose(0, axis);
}

// Tensor's own functions take it as `x`.
void add_members(Table& t) {
  t.add("to", "x dtype", +[](X x, DType dtype) { return x.to(dtype); });
  t.add("to", "x device", +[](X x, Device device) { return x.to(device); });
  t.add("contiguous", "x", +[](X x) { return x.contiguous(); });
  t.add("clone", "x", +[](X x) { return x.clone(); });
  t.add("detach", "x", +[](X x) { return x.detach(); });
  t.add("reshape", "x shape", +[](X x, const Shape& shape) { return x.reshape(shape); });
  t.add("flatten", "x first=0 last=-1", +[](X x, Int first, Int last) { return x.flatten(first, last); });
  t.add("unsqueeze", "x axis", +[](X x, Int axis) { return x.unsqueeze(axis); });
  t.add("squeeze", "x axes=none", +[](X x, const Ints& axes) { return x.squeeze(axes); });
  t.add("permute", "x axes", +[](X x, const Ints& axes) { return x.permute(axes); });
  t.add("transpose", "x a=-2 b=-1", +[](X x, Int a, Int b) { return x.transpose(a, b); });
  t.add("expand", "x shape", +[](X x, const Shape& shape) { return x.expand(shape); });
  t.add("narrow", "x axis start length", +[](X x, Int axis, Int at, Int length) { return x.narrow(axis, at, length); });
  t.add("select", "x axis position", +[](X x, Int axis, Int position) { return x.select(axis, position); });
  t.add("slice", "x axis start=none stop=none step=1", sliced);
  t.add<Binary>("index", "x positions", [](X x, X positions) -> Tensor { return x[positions]; });
}

template <class Other>
void add_updates(Table& t) {
  t.add("add_", "x other", +[](X x, Other other) { return writable(x) += other; });
  t.add("sub_", "x other", +[](X x, Other other) { return writable(x) -= other; });
  t.add("mul_", "x other", +[](X x, Other other) { return writable(x) *= other; });
  t.add("div_", "x other", +[](X x, Other other) { return writable(x) /= other; });
}

void add_writes(Table& t) {
  t.add("copy_", "x source", +[](X x, X source) { return writable(x).copy_(source); });
  t.add("fill_", "x value", +[](X x, Scalar value) { return writable(x).fill_(value); });
  t.add("zero_", "x", +[](X x) { return writable(x).zero_(); });
  t.add("requires_grad_", "x required=true", +[](X x, bool required) { return x.requires_grad_(required); });
  add_updates<X>(t);
  add_updates<Scalar>(t);
}

void add_arithmetic(Table& t) {
  add_operator<std::plus<>>(t, "add");
  add_operator<std::minus<>>(t, "sub");
  add_operator<std::multiplies<>>(t, "mul");
  add_operator<std::divides<>>(t, "div");
  t.add<Binary>("pow", "base exponent", pow);
  t.add<WithNumber>("pow", "base exponent", pow);
  t.add<Tensor(Scalar, X)>("pow", "base exponent", pow);
  t.add<Binary>("maximum", "a b", maximum);
  t.add<WithNumber>("maximum", "a b", maximum);
  t.add<Binary>("minimum", "a b", minimum);
  t.add<WithNumber>("minimum", "a b", minimum);
  t.add<Binary>("floor_divide", "a b", floor_divide);
  t.add<WithNumber>("floor_divide", "a b", floor_divide);
  t.add<Binary>("remainder", "a b", remainder);
  t.add<WithNumber>("remainder", "a b", remainder);
  t.add<Binary>("fmod", "a b", fmod);
  t.add<WithNumber>("fmod", "a b", fmod);
  t.add<Tensor(X, std::optional<Scalar>, std::optional<Scalar>)>("clamp", "x low=none high=none", clamp);
  t.add<Tensor(X, X, X)>("clamp", "x low=none high=none", clamp);
  t.add("nan_to_num", "x nan=0 positive_infinity=none negative_infinity=none", nan_to_num);
  t.add("complex_mul", "a b", complex_mul);
  t.add("atan2", "y x", atan2);
  t.add<Unary>("square", "x", square);
  t.add<Unary>("reciprocal", "x", reciprocal);
}

void add_comparisons(Table& t) {
  add_operator<std::equal_to<>>(t, "eq");
  add_operator<std::not_equal_to<>>(t, "ne");
  add_operator<std::less<>>(t, "lt");
  add_operator<std::less_equal<>>(t, "le");
  add_operator<std::greater<>>(t, "gt");
  add_operator<std::greater_equal<>>(t, "ge");
  t.add("logical_and", "a b", logical_and);
  t.add("logical_or", "a b", logical_or);
  t.add("logical_xor", "a b", logical_xor);
  t.add("logical_not", "x", logical_not);
  t.add("isnan", "x", isnan);
  t.add("isinf", "x", isinf);
  t.add("isfinite", "x", isfinite);
  t.add<Tensor(X, X, X)>("where", "condition a b", where);
  t.add<Tensor(X, X, Scalar)>("where", "condition a b", where);
  t.add<Tensor(X, Scalar, X)>("where", "condition a b", where);
  t.add<Tensor(X, Scalar, Scalar)>("where", "condition a b", where);
  t.add("allclose", "a b", allclose);
  t.add("equal", "a b", equal);
}

void add_reductions(Table& t) {
  using Reduce = Tensor(X, const Ints&, bool);
  static constexpr std::pair<const char*, Reduce*> kOverAxes[] = {
      {"sum", sum},   {"mean", mean}, {"prod", prod}, {"logsumexp", logsumexp},        {"amax", amax},
      {"amin", amin}, {"any", any},   {"all", all},   {"count_nonzero", count_nonzero}};
  for (const auto& [name, function] : kOverAxes) t.add(name, "x axes=none keepdim=false", function);
  t.add("var", "x axes=none", var);
  t.add("stddev", "x axes=none", stddev);
  t.add("norm", "x p=2 axes=none keepdim=false", norm);
  t.add("normalize", "x p=2 axis=1 eps=1e-12", normalize);
  t.add("sum_to", "x shape", sum_to);
  t.add<Unary>("max", "x", max);
  t.add<ValuesAndIndices(X, Int, bool)>("max", "x axis keepdim=false", max);
  t.add<Unary>("min", "x", min);
  t.add<ValuesAndIndices(X, Int, bool)>("min", "x axis keepdim=false", min);
  t.add<Unary>("median", "x", median);
  t.add<ValuesAndIndices(X, Int, bool)>("median", "x axis keepdim=false", median);
  t.add<Unary>("argmax", "x", argmax);
  t.add<Tensor(X, Int, bool)>("argmax", "x axis keepdim=false", argmax);
  t.add<Unary>("argmin", "x", argmin);
  t.add<Tensor(X, Int, bool)>("argmin", "x axis keepdim=false", argmin);
  t.add("cumsum", "x axis", cumsum);
  t.add("cumprod", "x axis", cumprod);
  t.add("cummax", "x axis", cummax);
  t.add("cummin", "x axis", cummin);
  t.add("linear_scan", "a b axis", linear_scan);
}

void add_arranging(Table& t) {
  t.add("flip", "x axes", flip);
  t.add("roll", "x shifts axes=none", roll);
  t.add("tile", "x repeats", tile);
  t.add<Tensor(X, Dim, OptionalInt)>("repeat_interleave", "x repeats axis=none", repeat_interleave);
  t.add<Tensor(X, X, OptionalInt, SourceLine)>("repeat_interleave", "x repeats axis=none", repeat_interleave);
  t.add("pad", "x widths", pad);
  t.add("meshgrid", "vectors", meshgrid);
  t.add("cat", "tensors axis=0", cat);
  t.add("stack", "tensors axis=0", stack);
  t.add<Results(X, Dim, Int)>("split", "x size axis=0", split);
  t.add<Results(X, const std::vector<Int>&, Int)>("split", "x sizes axis=0", split);
  t.add("chunk", "x count axis=0", chunk);
  t.add("unbind", "x axis=0", unbind);
  t.add("has_layout", "x layout", has_layout);
  t.add("with_layout", "x layout", with_layout);
}

void add_selection(Table& t) {
  t.add("index_select", "x axis positions", index_select);
  t.add("gather", "x axis positions", gather);
  t.add("index_put", "x positions values accumulate=false", index_put);
  t.add<Tensor(X, Int, X, X)>("scatter", "x axis positions values", scatter);
  t.add<Tensor(X, Int, X, Scalar)>("scatter", "x axis positions value", scatter);
  t.add("scatter_add", "x axis positions values", scatter_add);
  t.add("index_add", "x axis positions values", index_add);
  t.add("masked_fill", "x mask value", masked_fill);
  t.add("masked_select", "x mask", masked_select);
  t.add("one_hot", "labels classes", one_hot);
  t.add("nonzero", "x", nonzero);
  t.add("sort", "x axis=-1 descending=false", sort);
  t.add("argsort", "x axis=-1 descending=false", argsort);
  t.add("topk", "x k axis=-1 largest=true", topk);
  t.add<Tensor(X, X, bool)>("searchsorted", "sorted values right=false", searchsorted);
  t.add("unique", "x", unique);
  t.add("unique_all", "x -> (values, inverse, counts)", unique_all);
}

void add_matrices(Table& t) {
  t.add("matmul", "a b", matmul);
  t.add<Tensor(const std::string&, const std::vector<Tensor>&)>("einsum", "equation operands", einsum);
  t.add("outer", "a b", outer);
  t.add("tril", "x offset=0", tril);
  t.add("triu", "x offset=0", triu);
  t.add("diagonal", "x offset=0 rows=0 columns=1", diagonal);
  t.add("diag_embed", "x offset=0", diag_embed);
  t.add("diag", "x offset=0", diag);
  t.add("trace", "x", trace);
  t.add("linalg.solve", "a b", linalg::solve);
  t.add("linalg.solve_triangular", "a b", linalg::solve_triangular);
  t.add("linalg.lstsq", "a b rtol=none -> (solution, residuals, rank, singular_values)", linalg::lstsq);
  t.add("linalg.inv", "a", linalg::inv);
  t.add("linalg.pinv", "a rtol=none", linalg::pinv);
  t.add("linalg.det", "a", linalg::det);
  t.add("linalg.slogdet", "a -> (sign, logabsdet)", linalg::slogdet);
  t.add("linalg.cholesky", "a upper=false", linalg::cholesky);
  t.add<linalg::QR(X, bool)>("linalg.qr", "a complete=false -> (q, r)", linalg::qr);
  t.add("linalg.lu", "a -> (p, l, u)", linalg::lu);
  t.add<linalg::Eigenpairs(X, bool)>("linalg.eigh", "a upper=false -> (eigenvalues, eigenvectors)", linalg::eigh);
  t.add("linalg.svd", "a full_matrices=false -> (u, s, vh)", linalg::svd);
}

}  // namespace

void add_tensor_functions(Table& table) {
  for (const auto add : {add_creation, add_random, add_members, add_writes, add_arithmetic, add_comparisons,
                         add_reductions, add_arranging, add_selection, add_matrices})
    add(table);
}

}  // namespace reel::capi::detail
