#include "tests/properties/chain.h"

#include <reel/core/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>

#include "tests/support/checks.h"

namespace reel::test {
namespace {

using naive::Calculation;
using naive::count_of;

constexpr int kLeaves = 2;  // which have the first buffers
constexpr std::int64_t kMostElements = 120;
constexpr std::size_t kMostAxes = 5;
constexpr long double kLargestValue = 30;  // so that rounding stays far below the tolerances

// Ends a step before it has changed anything.
struct Unsuitable {};

void suppose(bool holds) {
  if (!holds) throw Unsuitable();
}

void require(const testing::AssertionResult& holds) {
  if (!holds) throw std::runtime_error(holds.message());
}

std::string text_of(const naive::Sizes& sizes) { return testing::PrintToString(sizes); }

}  // namespace

Chain::Chain(std::uint32_t seed, bool requires_grad) : state_(seed), requires_grad_(requires_grad) {
  is_careless_ = one_in(4);
  for (int i = 0; i < kLeaves; ++i) {
    values_.push_back(random_values(random_shape(), true));
    leaves.push_back(values_.back().tensor.requires_grad_(requires_grad));
  }
  values_.push_back(random_values(random_shape(), false));
  for (int i = 0; i < kLeaves; ++i) {
    const Value source = permutation_of(values_[i]);  // so that a base's axes lie in any order
    values_.push_back(stored(source.tensor + 0, terms_of(source)));
  }
}

// Drawing.

std::int64_t Chain::below(std::int64_t count) {
  suppose(count > 0);
  state_ = (state_ ^ (state_ >> 29)) * 6364136223846793005U + 1442695040888963407U;
  return static_cast<std::int64_t>(state_ >> 33) % count;
}

double Chain::real() { return static_cast<double>(below(2000001) - 1000000) / 1e6; }

int Chain::axis_of(const Value& a) { return static_cast<int>(below(a.tensor.ndim())); }

naive::Sizes Chain::random_shape() {
  if (one_in(10)) return {1 + below(2), 17};  // longer than a SIMD vector
  Sizes shape(one_in(12) ? 0 : 1 + below(3));
  for (std::int64_t& size : shape) size = one_in(30) ? 0 : 1 + below(shape.size() == 3 ? 3 : 5);
  return shape;
}

Chain::Value Chain::random_values(const Sizes& shape, bool are_inputs) {
  std::vector<double> numbers(count_of(shape));
  Array terms{shape, {}};
  for (double& number : numbers) {
    number = real();
    number += number < 0 ? -0.3 : 0.3;
    terms.items.push_back(are_inputs ? calculation.new_input(number) : calculation.new_constant(number));
  }
  return stored(tensor(numbers).reshape(shape).clone(), terms);
}

// Later tensors are likelier, which makes long chains, and so are those with several elements.
Chain::Value Chain::recent() {
  const std::int64_t count = std::ssize(values_);
  for (;;) {
    const Value& a = values_[count - 1 - below(one_in(2) ? 3 : count)];
    if (a.places.items.size() > 1 || one_in(5)) return a;
  }
}

// A tensor that broadcasts with `a`. It is cut to fit by views alone, and often lies in the same memory.
Chain::Value Chain::partner(const Value& a, bool may_be_larger) {
  Value b = one_in(4) ? permutation_of(a) : recent();
  if (b.tensor.ndim() > 0 && one_in(3)) b = slice_of(b, axis_of(b), {}, {}, -1);
  while (b.tensor.ndim() > a.tensor.ndim() && !(may_be_larger && one_in(2))) b = select_of(b, 0);
  for (int back = 1; back <= std::min(a.tensor.ndim(), b.tensor.ndim()); ++back) {
    const std::int64_t wanted = a.tensor.size(-back);
    const std::int64_t size = b.tensor.size(-back);
    if (size == wanted || size == 1 || (wanted == 1 && may_be_larger)) continue;
    const std::int64_t length = size > wanted ? wanted : 1;
    const std::int64_t start = below(size - length + 1);
    b = slice_of(b, b.tensor.ndim() - back, start, start + length, 1);
  }
  return b;
}

// The model's memory.

naive::Array Chain::terms_of(const Value& a) {
  Array terms = a.places;
  for (int& item : terms.items)
    item = a.is_detached ? calculation.new_constant(calculation.value_of(memory_[item])) : memory_[item];
  return terms;
}

naive::Array Chain::combined(Operation operation, const Array& a, const Array& b) {
  const Sizes shape = naive::broadcast_shape(a.shape, b.shape);
  suppose(count_of(shape) <= kMostElements);
  Array result = naive::broadcast(a, shape);
  const Array right = naive::broadcast(b, shape);
  for (std::size_t i = 0; i < result.items.size(); ++i) {
    suppose(operation != Calculation::divide || std::abs(calculation.value_of(right.items[i])) > 0.2);
    result.items[i] = calculation.apply(operation, result.items[i], right.items[i]);
    suppose(std::abs(calculation.value_of(result.items[i])) < kLargestValue);
  }
  return result;
}

Chain::Value Chain::stored(const Tensor& tensor, const Array& terms) {
  Value value{tensor, terms, buffers_++};
  std::iota(value.places.items.begin(), value.places.items.end(), static_cast<int>(memory_.size()));
  memory_.insert(memory_.end(), terms.items.begin(), terms.items.end());
  compare(value);
  return value;
}

Chain::Value Chain::viewed(const Value& a, const Tensor& tensor, const Array& places, const std::string& how) {
  log += "  " + how + " of " + text_of(a.places.shape) + " in buffer " + std::to_string(a.buffer) + "\n";
  return {tensor, places, a.buffer, a.depth + 1, a.is_reversed, a.is_detached};
}

// For what a gradient rule may save. A careful chain gives it a copy, which nothing overwrites.
Chain::Value Chain::needed_later(const Value& a) {
  if (requires_grad_ && !is_careless_) return stored(a.tensor.clone(), terms_of(a));
  needed_buffers_.insert(a.buffer);
  return a;
}

void Chain::compare(const Value& a) {
  require(testing::AssertionResult(a.tensor.shape() == Shape(a.places.shape))
          << "got the shape " << a.tensor.shape() << ", wanted " << text_of(a.places.shape));
  const std::vector<double> got = a.tensor.to_vector<double>();
  for (std::size_t i = 0; i < got.size(); ++i) {
    const long double wanted = calculation.value_of(memory_[a.places.items[i]]);
    if (std::abs(got[i] - wanted) < 1e-9) continue;
    require(testing::AssertionFailure() << "element " << i << " of " << a.tensor.shape() << " in buffer " << a.buffer
                                        << " is " << got[i] << ", wanted " << wanted);
  }
}

// Views.

Chain::Value Chain::slice_of(const Value& a, int axis, std::optional<std::int64_t> start,
                             std::optional<std::int64_t> stop, std::int64_t step) {
  using namespace indexing;
  const Slice range = slice(start ? Bound(*start) : _, stop ? Bound(*stop) : _, step);
  const Tensor part = a.tensor.transpose(0, axis)[range].transpose(0, axis);
  const Sizes positions = naive::sliced(a.places.shape[axis], start, stop, step);
  Value view = viewed(a, axis == 1 ? a.tensor[{_, range}] : part, naive::taken(a.places, axis, positions),
                      "slice " + text_of(positions) + " along " + std::to_string(axis));
  view.is_reversed |= step < 0 && positions.size() > 1;
  return view;
}

Chain::Value Chain::select_of(const Value& a, int axis) {
  const std::int64_t size = a.places.shape[axis];
  const std::int64_t at = below(size);
  Array places = naive::taken(a.places, axis, {at});
  places.shape.erase(places.shape.begin() + axis);
  return viewed(a, a.tensor.select(axis, one_in(2) ? at : at - size), places, "select " + text_of({axis, at}));
}

Chain::Value Chain::permutation_of(const Value& a) {
  Sizes axes;
  for (int axis = 0; axis < a.tensor.ndim(); ++axis) axes.insert(axes.begin() + below(axis + 1), axis);
  return viewed(a, a.tensor.permute(axes), naive::permuted(a.places, axes), "permute " + text_of(axes));
}

Chain::Value Chain::expansion_of(const Value& a) {
  Sizes shape = a.places.shape;
  if (one_in(2)) shape.insert(shape.begin(), 1);
  for (std::int64_t& size : shape) {
    if (size == 1) size = one_in(15) ? 0 : 1 + below(3);
  }
  suppose(count_of(shape) <= kMostElements && shape.size() <= kMostAxes);
  return viewed(a, a.tensor.expand(shape), naive::broadcast(a.places, shape), "expand to " + text_of(shape));
}

// Joins two axes, splits one, or both. Whether that copies depends on strides, so the model takes reel's word for it.
Chain::Value Chain::reshaping_of(const Value& a) {
  Sizes shape = a.places.shape;
  if (shape.size() > 1 && !one_in(3)) {
    const std::int64_t axis = below(std::ssize(shape) - 1);
    shape[axis] *= shape[axis + 1];
    shape.erase(shape.begin() + axis + 1);
  }
  if (shape.empty()) shape = {1};
  if (shape.size() < kMostAxes && one_in(2)) {
    const std::int64_t axis = below(std::ssize(shape));
    std::int64_t factor = 1 + below(4);
    while (shape[axis] % factor != 0) --factor;
    shape[axis] /= factor;
    shape.insert(shape.begin() + axis + below(2), factor);
  }
  const Value view = viewed(a, a.tensor.reshape(shape), {shape, a.places.items}, "reshape to " + text_of(shape));
  const bool shares = view.tensor.impl().storage == a.tensor.impl().storage;
  require(testing::AssertionResult(shares || !a.tensor.is_contiguous()) << "it copied a contiguous tensor");
  if (shares && !a.tensor.is_contiguous()) cases.insert("a reshape that keeps odd strides");
  return shares ? view : stored(view.tensor, terms_of(view));
}

Chain::Value Chain::view_of(const Value& a) {
  const std::int64_t kind = below(20);
  if (kind < 8) {
    const int axis = axis_of(a);
    const std::int64_t size = a.places.shape[axis];
    const auto bound = [&] { return one_in(3) ? std::optional(below(2 * size + 3) - size - 1) : std::nullopt; };
    const auto start = bound();
    const auto stop = bound();
    return slice_of(a, axis, start, stop, Sizes{1, 1, 2, 3, -1, -1, -2}[below(7)]);
  }
  if (kind < 10) return select_of(a, axis_of(a));
  if (kind < 13) return permutation_of(a);
  if (kind < 15) return expansion_of(a);
  if (kind < 19) return reshaping_of(a);
  Value view = viewed(a, a.tensor.detach(), a.places, "detach");
  view.is_detached = true;
  return view;
}

// Backward joins the gradients of adjacent slices.
void Chain::add_pieces_of(const Value& a) {
  const int axis = axis_of(a);
  const std::int64_t size = a.places.shape[axis];
  const std::int64_t length = 1 + below(size);
  suppose(size <= 3 * length);
  std::int64_t start = 0;
  for (const Tensor& piece : split(a.tensor, length, axis)) {
    const Sizes positions = naive::sliced(size, start, start + length, 1);
    values_.push_back(viewed(a, piece, naive::taken(a.places, axis, positions), "piece " + text_of(positions)));
    start += length;
  }
}

// New tensors.

Chain::Value Chain::pointwise_of(const Value& a) {
  const auto operation = static_cast<Operation>(below(Calculation::tanh + 1));
  log += "  operation " + std::to_string(operation) + "\n";
  if (operation == Calculation::tanh) {
    const Array terms = combined(operation, terms_of(a), terms_of(a));
    return needed_later(stored(tanh(a.tensor), terms));
  }
  const Value b = partner(a, true);
  const Array terms = combined(operation, terms_of(a), terms_of(b));
  if (terms.shape != a.places.shape && terms.shape != b.places.shape) cases.insert("both operands broadcast");
  if (operation == Calculation::add) return stored(a.tensor + b.tensor, terms);
  if (operation == Calculation::subtract) return stored(a.tensor - b.tensor, terms);
  const Tensor left = needed_later(a).tensor;
  const Tensor right = needed_later(b).tensor;
  return needed_later(stored(operation == Calculation::multiply ? left * right : left / right, terms));
}

Chain::Value Chain::reduction_of(const Value& a) {
  enum Kind : std::uint8_t { kSum, kMean, kProduct, kLargest, kLogSumExp };
  const auto kind = static_cast<Kind>(below(5));
  Sizes axes = {axis_of(a)};
  if (const int other = axis_of(a); other < axes[0]) axes.push_back(other);
  const auto value_of = [&](int term) { return calculation.value_of(term); };
  Array terms = naive::reduced(terms_of(a), axes, [&](const std::vector<int>& group) {
    suppose(!group.empty() || kind == kSum || kind == kProduct);
    if (kind == kLargest) {
      const int best = std::ranges::max(group, {}, value_of);
      for (const int term : group) suppose(term == best || value_of(best) - value_of(term) > 1e-6);  // not at a kink
      return best;
    }
    int total = calculation.new_constant(kind == kProduct ? 1 : 0);
    for (int term : group) {
      if (kind == kLogSumExp) term = calculation.apply(Calculation::exp, term, term);
      total = calculation.apply(kind == kProduct ? Calculation::multiply : Calculation::add, total, term);
    }
    if (kind == kMean) total = calculation.apply(Calculation::divide, total, calculation.new_constant(group.size()));
    if (kind == kLogSumExp) total = calculation.apply(Calculation::log, total, total);
    suppose(std::abs(value_of(total)) < kLargestValue);
    return total;
  });
  for (const std::int64_t axis : axes) suppose(a.places.shape[axis] > 0 || kind != kLargest);
  const bool keepdim = one_in(2);
  for (const std::int64_t axis : keepdim ? Sizes() : axes) terms.shape.erase(terms.shape.begin() + axis);
  log += "  reduction " + std::to_string(kind) + " of " + text_of(a.places.shape) + " along " + text_of(axes) + "\n";
  if (a.places.items.empty()) cases.insert("a reduction of nothing");
  if (kind == kSum) return stored(sum(a.tensor, axes, keepdim), terms);
  if (kind == kMean) return stored(mean(a.tensor, axes, keepdim), terms);
  const Tensor x = needed_later(a).tensor;
  return needed_later(stored((kind == kProduct ? prod : kind == kLargest ? amax : logsumexp)(x, axes, keepdim), terms));
}

// Writes.

void Chain::write_to(const Value& target) {
  suppose(!target.is_detached);  // which changes a value and not its history, so that no gradient is the right one
  const Tensor& x = target.tensor;
  const std::int64_t kind = below(9);
  log += "  write " + std::to_string(kind) + " to " + text_of(target.places.shape) + " in buffer " +
         std::to_string(target.buffer) + "\n";
  if (kind == 8) {
    const double value = one_in(2) ? 0 : real();
    const Array terms{{}, {calculation.new_constant(value)}};
    return write(target, target.places, naive::broadcast(terms, target.places.shape), [&] { x.fill_(value); });
  }

  // Kinds 6 and 7 write to some rows, through their positions or a mask.
  Value part = target;
  Array places = target.places;
  Tensor index;
  if (kind >= 6) {
    suppose(x.ndim() > 0);
    Sizes rows;
    std::vector<bool> mask(x.size(0));
    for (std::int64_t row = 0; row < x.size(0); ++row) {
      mask[row] = !one_in(3);
      if (mask[row]) rows.insert(kind == 6 ? rows.begin() + below(std::ssize(rows) + 1) : rows.end(), row);
    }
    index = kind == 6 ? tensor(rows) : tensor(mask);
    part = stored(x[index], naive::taken(terms_of(target), 0, rows));
    places = naive::taken(target.places, 0, rows);
  }
  Value source = partner(part, false);
  const Array terms = kind == 4 || kind == 6 ? naive::broadcast(terms_of(source), part.places.shape)
                                             : combined(kind < 4 ? static_cast<Operation>(kind) : Calculation::add,
                                                        terms_of(part), terms_of(source));
  if ((kind == 2 || kind == 3) && source.buffer != target.buffer) source = needed_later(source);
  const Tensor& y = source.tensor;
  write(target, places, terms, [&] {
    switch (kind) {
      case 1: x -= y; break;
      case 2: x *= y; break;
      case 3: x /= y; break;
      case 4: x.copy_(y); break;
      case 6: x[index] = y; break;
      case 7: x[index] += y; break;
      default: x += y;
    }
  });
  const std::vector<int>& written = places.items;
  const std::vector<int> read = naive::broadcast(source.places, part.places.shape).items;
  if (read != written && std::ranges::find_first_of(read, written) != read.end()) cases.insert("an overlapping write");
  if (source.places.items.size() < written.size()) cases.insert("a write that broadcasts");
  if (index.defined() && !written.empty()) cases.insert("a write through an index tensor");
}

// The terms have been read before any is written, as in NumPy.
void Chain::write(const Value& target, const Array& places, const Array& terms, const std::function<void()>& action) {
  const std::vector<int>& all = target.places.items;
  const bool repeats = std::set(all.begin(), all.end()).size() < all.size();
  if (repeats || (requires_grad_ && target.buffer < kLeaves)) {
    require(repeats ? throws<ShapeError>(action, {"share memory"}) : throws<GradientError>(action, {"leaf"}));
    cases.insert("a refused write");
    throw Unsuitable();
  }
  action();
  for (std::size_t i = 0; i < places.items.size(); ++i) memory_[places.items[i]] = terms.items[i];
  compare(target);

  has_overwritten_operand |= needed_buffers_.contains(target.buffer);
  if (all.empty()) cases.insert("a write to an empty tensor");
  if (all.size() < 2) return;
  if (target.depth > 1) cases.insert("a write through a view of a view");
  if (target.is_reversed) cases.insert("a write through a negative step");
  if (std::ranges::count(target.places.shape, 1) > 0) cases.insert("a write with an axis of size 1");
}

void Chain::extend(std::uint32_t seed) {
  state_ = seed;
  log += "step\n";
  try {
    Value a = recent();
    const std::int64_t kind = below(10);
    if (kind == 9 && one_in(10)) a = slice_of(a, axis_of(a), 1, 1, 1);
    if (kind < 4) {
      while (one_in(2)) a = view_of(a);
      write_to(a);
    } else if (kind == 4 && one_in(2)) {
      add_pieces_of(a);
    } else {
      values_.push_back(kind < 8 ? view_of(a) : kind == 8 ? pointwise_of(a) : reduction_of(a));
      compare(values_.back());
    }
  } catch (const Unsuitable&) {
    log += "  left out\n";
  }
}

// The sum of w x (x + 1) over some tensors, with a random w for each element. Views that it leaves out stay stale.
Chain::Loss Chain::finish() {
  Loss loss{zeros({}, {.dtype = float64}), calculation.new_constant(0)};
  for (const Value& a : values_) {
    compare(a);
    if (&a >= values_.data() + kLeaves && one_in(2)) continue;
    const Value weights = random_values(a.places.shape, false);
    loss.tensor = loss.tensor + sum(weights.tensor * a.tensor * (a.tensor + 1));
    const Array terms = terms_of(a);
    for (std::size_t i = 0; i < terms.items.size(); ++i) {
      const int x = terms.items[i];
      const int curve = calculation.apply(Calculation::add, x, calculation.apply(Calculation::multiply, x, x));
      const int share = calculation.apply(Calculation::multiply, curve, memory_[weights.places.items[i]]);
      loss.term = calculation.apply(Calculation::add, loss.term, share);
    }
  }
  return loss;
}

}  // namespace reel::test
