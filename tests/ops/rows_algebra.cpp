// einsum and linalg. tests/algebra checks what a row cannot: pivoting, rank, and factors whose signs are free.
#include <algorithm>
#include <cctype>
#include <cmath>
#include <iterator>
#include <map>

#include "tests/ops/references.h"
#include "tests/ops/table.h"

namespace reel::test {
namespace {

// A sample's param is its equation's number. The reference takes the second form, in which capitals stand for an
// ellipsis and the output is spelt out. algebra_cases.py has the first forms too.
const std::vector<std::pair<std::string, std::string>> kEquations = {
    {"ij,jk->ik", ""},       {"ji, kj", "ji,kj->ik"}, {"ii", "ii->"},        {"iji->ji", ""},
    {"bij,bjk->kbi", ""},    {"i,j->ji", ""},         {"ab,bc,cd,da->", ""}, {"...ij,...jk->...ik", "ABij,Bjk->ABik"},
    {"i...,i->", "iAB,i->"}, {"ia,ib,ic->abc", ""},   {"aabc,bd,->ad", ""},  {"iii,ij->j", ""},
    {"ij,jk->il", "-"},      {"ij;jk", "-"},
};

Array plain_einsum(A x, P p) {
  const auto& [given, spelt] = kEquations[p[0]];
  const std::string equation = spelt.empty() ? given : spelt;
  std::vector<std::string> terms = {""};
  for (const char c : equation) {
    if (c == ',' || c == '>') terms.emplace_back();
    if (std::isalpha(c) != 0) terms.back() += c;
  }
  std::string letters = terms.back();
  std::map<char, std::int64_t> size;
  for (std::size_t i = 0; i < x.size(); ++i) {
    for (std::size_t axis = 0; axis < terms[i].size(); ++axis) {
      const char letter = terms[i][axis];
      if (letters.find(letter) == std::string::npos) letters += letter;
      if (!size.contains(letter) || size[letter] == 1) size[letter] = x[i].shape[axis];
    }
  }
  const auto pick = [](const std::string& term, const auto& of) {
    Sizes values;
    for (const char letter : term) values.push_back(of(letter));
    return values;
  };
  const auto size_of = [&](char letter) { return size[letter]; };
  Array out = build(pick(terms.back(), size_of), [](const Sizes&) { return 0; });
  each_index(pick(letters, size_of), [&](const Sizes& index) {
    const auto position = [&](char letter) { return index[letters.find(letter)]; };
    double product = 1;
    for (std::size_t i = 0; i < x.size(); ++i) product *= x[i].at(pick(terms[i], position));
    out.values[out.position(pick(terms.back(), position))] += product;
  });
  return out;
}

void add_einsum(Table& table) {
  table.add(
           "einsum", [](X x, P p) { return einsum(kEquations[p[0]].first, x); }, plain_einsum)
      .on(is_number)
      .within({.epsilons = 16})
      .sample({in({2, 3}), in({3, 4})}, {0})
      .sample({in({2, 1}), in({3, 4})}, {0})
      .sample({in({2, 0}), in({0, 4})}, {0})
      .sample({in({0, 3}), in({3, 1})}, {0})
      .sample({in({3, 2}), in({4, 3})}, {1})
      .sample({in({3, 3})}, {2})
      .sample({in({3, 2, 3})}, {3})
      .sample({in({2, 3, 4}), in({2, 4, 5})}, {4})
      .sample({in({2}), in({3})}, {5})
      .sample({in({2, 3}), in({3, 4}), in({4, 2}), in({2, 2})}, {6})
      .sample({in({2, 1, 2, 3}), in({3, 3, 2})}, {7})
      .sample({in({3, 2, 2}), in({3})}, {8})
      .sample({in({3, 2}), in({3, 4}), in({3, 2})}, {9})
      .sample({in({2, 2, 3, 2}), in({3, 4}), in({})}, {10})
      .sample({in({2, 2, 2}), in({2, 3})}, {11})
      .refuses<ShapeError>({in({2, 3}), in({4, 5})}, {0}, {"einsum", "'j'", "[2, 3]", "[4, 5]"})
      .refuses<ShapeError>({in({2, 3}), in({3})}, {0}, {"einsum", "operand 1", "[3]"})
      .refuses<ShapeError>({in({2, 3})}, {2}, {"'i'", "[2, 3]"})
      .refuses<ValueError>({in({2, 3})}, {0}, {"2 operands", "got 1"})
      .refuses<ValueError>({in({2, 3}), in({3, 4})}, {12}, {"'l'", "no operand"})
      .refuses<ValueError>({in({2, 3}), in({3, 4})}, {13}, {"ij;jk", "position 2"});
}

// The rows' matrices get 6, 12, 18... added to their diagonal, which keeps any values regular and their eigenvalues
// apart. That is not done in 16 bits, whose rounding would hide the function's.
Tensor steps(const Tensor& x, Dim count) { return arange(1, count + 1, 1, {.device = x.device()}); }

Tensor lifted(const Tensor& x) {
  if (x.ndim() < 2 || !is_floating(x.dtype())) return x;
  const Tensor rows = steps(x, x.shape()[-2]).unsqueeze(1);
  return x.to(is_half(x.dtype()) ? float32 : x.dtype()) + (rows == steps(x, x.shape()[-1])) * rows * 6;
}

Tensor symmetric(const Tensor& x) { return x.ndim() < 2 || x.shape()[-1] != x.shape()[-2] ? x : x + x.transpose(); }
Tensor side_by_side(const Tensor& a, const Tensor& b) { return cat({a.flatten(-2), b.flatten(-2)}, -1); }

// References, on one matrix.

Array matrix(std::int64_t rows, std::int64_t columns,
             const std::function<double(std::int64_t, std::int64_t)>& element) {
  return build({rows, columns}, [&](const Sizes& at) { return element(at[0], at[1]); });
}

double& at(Array& a, std::int64_t i, std::int64_t j) { return a.values[i * a.size(1) + j]; }
Array transposed(const Array& a) {
  return matrix(a.size(1), a.size(0), [&](auto i, auto j) { return a.at({j, i}); });
}
Array identity(std::int64_t n) {
  return matrix(n, n, [](auto i, auto j) { return i == j; });
}
Array symmetric(const Array& a) {
  return matrix(a.size(0), a.size(0), [&](auto i, auto j) { return a.at({i, j}) + a.at({j, i}); });
}

Array side_by_side(Array a, const Array& b) {
  a.values.insert(a.values.end(), b.values.begin(), b.values.end());
  return {{std::ssize(a.values)}, a.values};
}

// Gauss's elimination, which leaves l below the diagonal and u on and above it.
Array eliminated(Array a) {
  for (std::int64_t k = 0; k < std::min(a.size(0), a.size(1)); ++k) {
    for (std::int64_t i = k + 1; i < a.size(0); ++i) {
      at(a, i, k) /= at(a, k, k);
      for (std::int64_t j = k + 1; j < a.size(1); ++j) at(a, i, j) -= at(a, i, k) * at(a, k, j);
    }
  }
  return a;
}

double determinant(const Array& a) {
  const Array lu = eliminated(a);
  double product = 1;
  for (std::int64_t k = 0; k < a.size(0); ++k) product *= lu.at({k, k});
  return product;
}

Array inverse(const Array& a) {
  Array lu = eliminated(a);
  Array x = identity(a.size(0));
  for (std::int64_t j = 0; j < a.size(0); ++j) {
    for (std::int64_t i = 0; i < a.size(0); ++i) {
      for (std::int64_t k = 0; k < i; ++k) at(x, i, j) -= at(lu, i, k) * at(x, k, j);
    }
    for (std::int64_t i = a.size(0) - 1; i >= 0; --i) {
      for (std::int64_t k = i + 1; k < a.size(0); ++k) at(x, i, j) -= at(lu, i, k) * at(x, k, j);
      at(x, i, j) /= at(lu, i, i);
    }
  }
  return x;
}

Array pseudo_inverse(const Array& a) {
  if (a.size(0) < a.size(1)) return transposed(pseudo_inverse(transposed(a)));
  return plain::matmul(inverse(plain::matmul(transposed(a), a)), transposed(a));
}

Array cholesky_factor(const Array& a) {
  const Array lu = eliminated(a);
  return matrix(a.size(0), a.size(0),
                [&](auto i, auto j) { return i >= j ? lu.at({j, i}) / std::sqrt(lu.at({j, j})) : 0; });
}

// The sum over a symmetric matrix's eigenvectors of weight(eigenvalue, its rank from the least) v v', by Jacobi's
// rotations.
Array spectral(Array a, const std::function<double(double, std::int64_t)>& weight) {
  const std::int64_t n = a.size(0);
  Array v = identity(n);
  for (std::int64_t turn = 0; turn < 8 * n * n; ++turn) {
    const std::int64_t i = turn / n % n;
    const std::int64_t j = turn % n;
    if (i >= j) continue;
    const double angle = std::atan(2 * at(a, i, j) / (at(a, j, j) - at(a, i, i))) / 2;
    Array rotation = identity(n);
    at(rotation, i, i) = at(rotation, j, j) = std::cos(angle);
    at(rotation, j, i) = -(at(rotation, i, j) = std::sin(angle));
    a = plain::matmul(transposed(rotation), plain::matmul(a, rotation));
    v = plain::matmul(v, rotation);
  }
  const auto weighted = [&](std::int64_t i, std::int64_t k) {
    std::int64_t rank = 0;
    for (std::int64_t other = 0; other < n; ++other) rank += at(a, other, other) < at(a, k, k) ? 1 : 0;
    return at(v, i, k) * weight(at(a, k, k), rank);
  };
  return plain::matmul(matrix(n, n, weighted), transposed(v));
}

// u (s + 1, 2, 3...) vh
Array reweighted(const Array& a) {
  if (a.size(0) < a.size(1)) return transposed(reweighted(transposed(a)));
  const auto weight = [&](double square, std::int64_t rank) { return 1 + (a.size(1) - rank) / std::sqrt(square); };
  return plain::matmul(a, spectral(plain::matmul(transposed(a), a), weight));
}

// Applies `of` to each lifted matrix of a batch.
Array each_matrix(const Array& x, const std::function<Array(const Array&)>& of) {
  const std::int64_t columns = x.size(-1);
  const std::int64_t count = x.size(-2) * columns;
  const auto one = [&](std::int64_t first) {
    return of(matrix(x.size(-2), columns, [&](auto i, auto j) {
      return (x.values.empty() ? 0 : x.values[first + i * columns + j]) + (i == j ? 6.0 * (i + 1) : 0);
    }));
  };
  Array all{{x.shape.begin(), x.shape.end() - 2}, {}};
  for (std::int64_t i = 0; i < count_of(all.shape); ++i)
    std::ranges::copy(one(i * count).values, std::back_inserter(all.values));
  std::ranges::copy(one(0).shape, std::back_inserter(all.shape));
  return all;
}

constexpr Accuracy kFactored = {.epsilons = 32};

Row& add_of_matrices(Table& table, const std::string& name, bool only_square, Tensor (*function)(const Tensor&),
                     Array (*reference)(const Array&)) {
  Row& row = table.add(
      name, [=](X x, P) { return function(lifted(x[0])).to(x[0].dtype()); },
      [=](A x, P) { return each_matrix(x[0], reference); });
  row.on(is_floating).within(kFactored).sample({in({3, 3})}).sample({in({1, 1})}).sample({in({2, 1, 2, 2})});
  row.sample({in({0, 2, 2})}).refuses<ShapeError>({in({3})}, {}, {name, "[3]"});
  if (only_square) return row.refuses<ShapeError>({in({2, 3})}, {}, {name, "square", "[2, 3]"});
  return row.sample({in({4, 2})}).sample({in({2, 2, 3})});
}

Row& add_system(Table& table, const std::string& name, Tensor (*function)(const Tensor&, const Tensor&, P),
                Array (*inverse_of)(const Array&, P)) {
  const auto call = [=](X x, P p) {
    const Tensor a = lifted(x[0]);
    return function(a, x[1].to(a.dtype()), p).to(x[0].dtype());
  };
  const auto reference = [=](A x, P p) {
    return plain::matmul(each_matrix(x[0], [&](const Array& a) { return inverse_of(a, p); }), x[1]);
  };
  return table.add(name, call, reference)
      .on(is_floating)
      .within(kFactored)
      .sample({in({3, 3}), in({3, 2})}, {0, 0})
      .sample({in({2, 1, 2, 2}), in({3, 2, 1})}, {1, 0})
      .sample({in({0, 2, 2}), in({2, 3})}, {0, 0})
      .refuses<ShapeError>({in({3, 3}), in({2, 3})}, {0, 0}, {name, "[3, 3]", "[2, 3]"})
      .refuses<ShapeError>({in({2, 3, 3}), in({3, 3, 1})}, {0, 0}, {name, "[2]", "[3]"});
}

void add_systems(Table& table) {
  add_system(
      table, "solve", [](const Tensor& a, const Tensor& b, P) { return linalg::solve(a, b); },
      [](const Array& a, P) { return inverse(a); })
      .sample({in({2, 3, 3}), in({3})}, {0, 0})
      .refuses<ValueError>({exactly({2, 2}, {-5, 2, 2, -8}), in({2})}, {0, 0}, {"solve", "singular", "column 1"});
  add_system(
      table, "solve_triangular",
      [](const Tensor& a, const Tensor& b, P p) { return linalg::solve_triangular(a, b, {p[0] != 0, p[1] != 0}); },
      [](const Array& a, P p) {
        return inverse(matrix(a.size(0), a.size(0), [&](auto i, auto j) {
          return i == j && p[1] != 0 ? 1 : i == j || (i < j) == (p[0] != 0) ? a.at({i, j}) : 0;
        }));
      })
      .sample({in({3, 3}), in({3, 1})}, {0, 1})
      .sample({in({3, 3}), in({3, 1})}, {1, 1})
      .refuses<ValueError>({exactly({1, 1}, {-6}), in({1, 1})}, {0, 0}, {"singular", "diagonal"});
  add_system(
      table, "lstsq", [](const Tensor& a, const Tensor& b, P) { return linalg::lstsq(a, b, 1e-6).solution; },
      [](const Array& a, P) { return pseudo_inverse(a); })
      .sample({in({5, 2}), in({5})}, {0, 0})
      .sample({in({2, 4}), in({2, 3})}, {0, 0});
}

void add_factors(Table& table) {
  using T = const Tensor&;
  using M = const Array&;
  add_of_matrices(table, "inv", true, linalg::inv, inverse)
      .sample({in({0, 0})})
      .refuses<ValueError>({exactly({2, 1, 1}, {1, -6})}, {}, {"inv", "matrix 1", "singular"});
  add_of_matrices(table, "pinv", false, [](T a) { return linalg::pinv(a, 1e-6); }, pseudo_inverse);
  add_of_matrices(table, "det", true, linalg::det, [](M a) { return Array{{}, {determinant(a)}}; })
      .covers({"det", "cofactors"})
      .sample({in({0, 0})});
  add_of_matrices(
      table, "slogdet", true, [](T a) { return linalg::slogdet(-a).sign * linalg::slogdet(a).logabsdet; },
      [](M a) { return Array{{}, {std::pow(-1, a.size(0)) * std::log(determinant(a))}}; });
  add_of_matrices(
      table, "cholesky", true, [](T a) { return linalg::cholesky(symmetric(a)); },
      [](M a) { return cholesky_factor(symmetric(a)); })
      .refuses<ValueError>({exactly({2, 2}, {0, 9, 9, 0})}, {}, {"cholesky", "positive definite", "2 x 2"});
  add_of_matrices(
      table, "qr", false,
      [](T a) {
        const auto [q, r] = linalg::qr(a);
        const Tensor signs = sign(diagonal(r, 0, -2, -1));
        return side_by_side(q * signs.unsqueeze(-2), r * signs.unsqueeze(-1));
      },
      [](M a) {
        const Array first =
            matrix(a.size(0), std::min(a.size(0), a.size(1)), [&](auto i, auto j) { return a.at({i, j}); });
        const Array q =
            plain::matmul(first, inverse(transposed(cholesky_factor(plain::matmul(transposed(first), first)))));
        return side_by_side(q, plain::matmul(transposed(q), a));
      });
  add_of_matrices(
      table, "lu", false,
      [](T a) {
        const auto [p, l, u] = linalg::lu(a);
        return side_by_side(matmul(p, l), u);
      },
      [](M a) {
        const Array lu = eliminated(a);
        const std::int64_t side = std::min(a.size(0), a.size(1));
        return side_by_side(matrix(a.size(0), side, [&](auto i, auto j) { return i > j ? lu.at({i, j}) : i == j; }),
                            matrix(side, a.size(1), [&](auto i, auto j) { return i <= j ? lu.at({i, j}) : 0; }));
      });
  add_of_matrices(
      table, "eigh", true,
      [](T a) {
        const auto [values, v] = linalg::eigh(symmetric(a));
        return matmul(v * (values + steps(a, a.shape()[-1])).unsqueeze(-2), v.transpose());
      },
      [](M a) { return spectral(symmetric(a), [](double value, std::int64_t rank) { return value + rank + 1; }); })
      .refuses<ValueError>({exactly({1, 1}, {kNaN})}, {}, {"eigh", "nan", "finite"});
  add_of_matrices(
      table, "svd", false,
      [](T a) {
        const auto [u, s, vh] = linalg::svd(a);
        return matmul(u * (s + steps(a, s.shape()[-1])).unsqueeze(-2), vh);
      },
      reweighted)
      .refuses<ValueError>({exactly({1, 2}, {1, kInf})}, {}, {"svd", "inf at [0, 1]"});
}

}  // namespace

void add_algebra_rows(Table& table) {
  add_einsum(table);
  const std::size_t first = table.rows.size();
  add_systems(table);
  add_factors(table);
  for (std::size_t i = first; i < table.rows.size(); ++i) table.rows[i].runs_on_host = true;
}

}  // namespace reel::test
