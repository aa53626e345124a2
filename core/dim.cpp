// A symbolic dim is an interned polynomial, so that expressions which are equal by algebra have equal codes.
#include <reel/core/dim.h>

#include <reel/core/internal/axes.h>
#include <reel/core/internal/fail.h>

#include <algorithm>
#include <iterator>
#include <map>
#include <mutex>
#include <ostream>
#include <vector>

namespace reel {
namespace {

using Factors = std::vector<std::string>;            // sorted; each is a symbol, or a quotient that is not exact
using Polynomial = std::map<Factors, std::int64_t>;  // each term's coefficient, never zero

struct Expressions {
  std::mutex mutex;
  std::vector<Polynomial> by_id;
  std::map<Polynomial, std::int64_t> ids;
};

Expressions& expressions() {
  static auto* const table = new Expressions;  // outlives users' global tensors
  return *table;
}

std::int64_t checked_sum(std::int64_t a, std::int64_t b) {
  std::int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) fail<ShapeError>("the size ", a, " + ", b, " does not fit in 64 bits");
  return sum;
}

std::int64_t checked_product(std::int64_t a, std::int64_t b) {
  std::int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) fail<ShapeError>("the size ", a, " * ", b, " does not fit in 64 bits");
  return product;
}

// Every expression is kept for good, so a few sums, products or quotients in a file could otherwise fill the memory.
// The text of one within these limits is short enough for `parse_dim`.
void expect_modest(const Polynomial& terms) {
  constexpr std::size_t kMostFactors = 128;
  constexpr std::size_t kLongestText = 4096;
  std::size_t count = 0;
  std::size_t length = 0;
  for (const auto& [factors, coefficient] : terms) {
    if (coefficient < -INT64_MAX + INT32_MAX) fail<ShapeError>("the size ", coefficient, " does not fit in 64 bits");
    count += factors.size();
    length += std::to_string(coefficient).size() + 3;
    for (const std::string& factor : factors) length += factor.size() + 1;
  }
  if (count > kMostFactors || length > kLongestText)
    fail<ShapeError>("a symbolic size is past the limit of ", kMostFactors, " symbols or ", kLongestText,
                     " characters");
}

}  // namespace

struct DimAlgebra {
  static Polynomial expand(Dim dim) {
    if (!dim.is_symbolic()) return dim == 0 ? Polynomial{} : Polynomial{{{}, dim.code()}};
    const std::scoped_lock lock(expressions().mutex);
    return expressions().by_id.at(dim.code() - INT64_MIN);
  }

  static Dim intern(Polynomial terms) {
    std::erase_if(terms, [](const auto& term) { return term.second == 0; });
    if (terms.empty()) return 0;
    if (terms.size() == 1 && terms.begin()->first.empty()) return terms.begin()->second;
    expect_modest(terms);
    Expressions& table = expressions();
    const std::scoped_lock lock(table.mutex);
    auto entry = table.ids.find(terms);
    if (entry == table.ids.end()) {
      table.by_id.push_back(terms);  // first, so that running out of memory leaves no id without its terms
      entry = table.ids.emplace(std::move(terms), std::ssize(table.by_id) - 1).first;
    }
    Dim dim;
    dim.code_ = INT64_MIN + entry->second;
    return dim;
  }

  static Dim atom(const std::string& name) { return intern({{{name}, 1}}); }
};

Dim::Dim(const std::string& symbol) {
  const auto is_word = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c >= 0x80; };
  if (symbol.empty() || std::isdigit(static_cast<unsigned char>(symbol[0])) != 0 ||
      !std::ranges::all_of(symbol, is_word)) {
    fail<ValueError>("Dim: '", symbol, "' is not a name; use letters, digits and underscores, and no digit first");
  }
  *this = DimAlgebra::atom(symbol);
}

void Dim::throw_symbolic() const {
  fail<NoDataError>("the dim '", *this,
                    "' is symbolic, and a number is needed\n  keep it a Dim, as x.shape()[axis] does, or fix its size");
}

Dim detail::add_dims(Dim a, Dim b) {
  if (!a.is_symbolic() && !b.is_symbolic()) return checked_sum(a.code(), b.code());
  Polynomial sum = DimAlgebra::expand(a);
  for (const auto& [factors, coefficient] : DimAlgebra::expand(b))
    sum[factors] = checked_sum(sum[factors], coefficient);
  return DimAlgebra::intern(sum);
}

Dim detail::multiply_dims(Dim a, Dim b) {
  if (!a.is_symbolic() && !b.is_symbolic()) return checked_product(a.code(), b.code());
  Polynomial product;
  const Polynomial multiplier = DimAlgebra::expand(b);
  for (const auto& [left, left_coefficient] : DimAlgebra::expand(a)) {
    for (const auto& [right, right_coefficient] : multiplier) {
      Factors factors;
      std::ranges::merge(left, right, std::back_inserter(factors));
      product[factors] = checked_sum(product[factors], checked_product(left_coefficient, right_coefficient));
    }
  }
  return DimAlgebra::intern(product);
}

Dim detail::divide_dims(Dim a, Dim b) {
  if (b == 0) fail<ShapeError>("cannot divide the size ", a, " by zero");
  if (!a.is_symbolic() && !b.is_symbolic()) {
    const bool round_down = a.code() % b.code() != 0 && (a.code() < 0) != (b.code() < 0);
    return a.code() / b.code() - (round_down ? 1 : 0);
  }
  // Divide by the leading term for as long as that goes evenly; the multiplication afterwards proves the result.
  const Polynomial divisor = DimAlgebra::expand(b);
  const auto by_degree = [](const auto& term) { return std::pair(term.first.size(), term.first); };
  const auto& [by, by_coefficient] = *std::ranges::max_element(divisor, {}, by_degree);
  Dim quotient = 0;
  for (Dim rest = a; rest != 0; rest = a - quotient * b) {
    const Polynomial terms = DimAlgebra::expand(rest);
    const auto& [factors, coefficient] = *std::ranges::max_element(terms, {}, by_degree);
    if (coefficient % by_coefficient != 0 || !std::ranges::includes(factors, by)) {
      return DimAlgebra::atom(message("((", a, ") / (", b, "))"));
    }
    Factors remaining;
    std::ranges::set_difference(factors, by, std::back_inserter(remaining));
    quotient = quotient + DimAlgebra::intern({{remaining, coefficient / by_coefficient}});
  }
  return quotient;
}

bool detail::is_negative(Dim size) {
  if (!size.is_symbolic()) return size < 0;
  const auto is_negative_term = [](const auto& term) {
    const auto is_quotient = [](const std::string& factor) { return factor.starts_with('('); };  // of any sign
    return term.second < 0 && std::ranges::none_of(term.first, is_quotient);
  };
  return std::ranges::all_of(DimAlgebra::expand(size), is_negative_term);
}

std::string to_string(Dim dim) {
  if (!dim.is_symbolic()) return std::to_string(dim.code());
  std::string text;
  const Polynomial terms = DimAlgebra::expand(dim);
  for (auto term = terms.rbegin(); term != terms.rend(); ++term) {
    const auto& [factors, coefficient] = *term;
    if (!text.empty()) text += coefficient < 0 ? " - " : " + ";
    const std::int64_t shown = text.empty() ? coefficient : std::abs(coefficient);
    std::string product = shown != 1 || factors.empty() ? std::to_string(shown) : "";
    for (const std::string& factor : factors) product += (product.empty() ? "" : "*") + factor;
    text += product;
  }
  return text;
}

std::ostream& operator<<(std::ostream& out, Dim dim) { return out << to_string(dim); }

}  // namespace reel
