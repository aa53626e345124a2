// The CPU's loops depend on where their operands lie, on their strides, and on whether a result fits the caches.
#include <reel/autograd/grad.h>
#include <reel/core/core.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "tests/support/checks.h"

namespace reel::test {
namespace {

Tensor small_integers(const Shape& shape, DType dtype = float32) { return randint(0, 100, shape).to(dtype); }

// A copy that starts so many elements into its memory, among NaNs.
Tensor shifted(const Tensor& x, std::int64_t offset) {
  const Tensor room = full({x.numel() + 2 * offset}, NAN, {.dtype = x.dtype()});
  return room.narrow(0, offset, x.numel()).reshape(x.shape()).copy_(x);
}

// Compares a matrix with `element(row, column)`, and names the first difference.
template <class T = double, class Element>
testing::AssertionResult holds(const Tensor& x, const Element& element) {
  const std::vector<T> values = x.to_vector<T>();
  const std::int64_t rows = x.size(0);
  const std::int64_t columns = x.size(1);
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t column = 0; column < columns; ++column) {
      const T got = values[row * columns + column];
      if (got != static_cast<T>(element(row, column)))
        return testing::AssertionFailure() << x.shape() << " has " << got << " at " << row << ", " << column;
    }
  }
  return testing::AssertionSuccess();
}

auto reader_of(const Tensor& matrix) {
  return [values = matrix.to_vector<double>(), columns = matrix.size(1)](std::int64_t row, std::int64_t column) {
    return values[row * columns + column];
  };
}

TEST(LayoutSweep, SumsHaveTheSameBitsAtAnyAddress) {
  for (const DType dtype : {float32, float64}) {
    for (const std::int64_t length : {17, 31, 32, 63, 64, 65, 79, 130, 1000, 5000}) {
      const Tensor x = randn({3, length}, {.dtype = dtype});
      for (std::int64_t offset = 1; offset < 16; ++offset) {
        const Tensor moved = shifted(x, offset);
        EXPECT_TRUE(identical(sum(moved), sum(x))) << length << " at " << offset;
        EXPECT_TRUE(identical(sum(moved, 1), sum(x, 1))) << length << " at " << offset;
        EXPECT_TRUE(identical(norm(moved, 2, 1), norm(x, 2, 1))) << length << " at " << offset;
      }
    }
  }
}

// Zeros of both signs are equal, and the processor's own maximum picks one by the order of its operands.
TEST(LayoutSweep, TheFirstOfEqualZerosIsTheExtreme) {
  for (const std::int64_t length : {3, 4, 16, 17, 100}) {
    const Shape shape = {60, length};
    const Tensor x =
        where(rand(shape) < std::max(0.1, 2.0 / static_cast<double>(length)), randn(shape) * 0.0, -1 - rand(shape));
    const auto at = reader_of(x);
    const auto sign_of_first = [&](std::int64_t row, std::int64_t /*column*/) {
      std::int64_t i = 0;
      while (i < length - 1 && at(row, i) != 0) ++i;
      return std::signbit(at(row, i)) ? -1 : 1;
    };
    for (std::int64_t offset = 0; offset < 16; ++offset) {
      EXPECT_TRUE(holds(sign(1 / amax(shifted(x, offset), 1)).unsqueeze(1), sign_of_first))
          << length << " at " << offset;
      EXPECT_TRUE(holds(-sign(1 / amin(shifted(-x, offset), 1)).unsqueeze(1), sign_of_first))
          << length << " at " << offset;
    }
  }
}

// Row i has its one unusual value in column i.
TEST(LayoutSweep, FoldsSeeEachElementOfARow) {
  for (const DType dtype : {float32, float64}) {
    for (const std::int64_t length : {3, 4, 5, 7, 16, 17, 18, 32, 33, 64, 65, 80, 81, 97, 150}) {
      const Tensor diagonal = eye(length) > 0;
      const auto with = [&](double usual, double unusual) {
        return shifted(where(diagonal, unusual, full({length, length}, usual, {.dtype = dtype})), length % 7);
      };
      const auto all_are = [&](const Tensor& got, double want) { return near(got, full({length}, want), 0, 0); };
      EXPECT_TRUE(all_are(sum(with(1, 3), 1), static_cast<double>(length + 2))) << length;
      EXPECT_TRUE(all_are(norm(with(0, -3), 2, 1), 3)) << length;
      EXPECT_TRUE(all_are(amax(with(-2, -1), 1), -1)) << length;
      EXPECT_TRUE(all_are(amin(with(2, 1), 1), 1)) << length;
      EXPECT_TRUE(all_are(amax(with(-HUGE_VAL, HUGE_VAL), 1), HUGE_VAL)) << length;
      EXPECT_TRUE(all_are(amax(with(HUGE_VAL, NAN), 1), NAN)) << length;
      EXPECT_TRUE(all_are(amin(with(1, NAN), 1), NAN)) << length;
    }
  }
}

TEST(LayoutSweep, EveryOtherElementIgnoresThoseBetween) {
  for (const DType dtype : {float32, float64}) {
    for (const std::int64_t length : {5, 9, 17, 33, 129, 160, 1025, 3000}) {
      const Tensor x = small_integers({3, length}, dtype);
      const Tensor spaced = stack({x, full_like(x, NAN)}, 2).select(2, 0);
      const auto at = reader_of(x);
      const auto row_sum = [&](std::int64_t row, std::int64_t /*column*/) {
        double total = 0;
        for (std::int64_t i = 0; i < length; ++i) total += at(row, i);
        return total;
      };
      EXPECT_TRUE(holds(spaced.contiguous(), at));
      EXPECT_TRUE(holds(sum(spaced, 1).unsqueeze(1), row_sum));
      EXPECT_EQ(sum(spaced).item<double>(), row_sum(0, 0) + row_sum(1, 0) + row_sum(2, 0));
    }
  }
}

TEST(LayoutSweep, NormsOfLongRowsCountEachElement) {
  for (const std::int64_t side : {13, 46, 91}) {
    const Tensor x = full({3, side * side + 5}, -2.0).narrow(1, 2, side * side);
    EXPECT_TRUE(near(norm(x, 2, 1), full({3}, 2 * side), 0, 0)) << side;
  }
}

TEST(LayoutSweep, ManyShortRowsAreFoldedApart) {
  for (std::int64_t length = 2; length <= 17; ++length) {
    const Tensor x = small_integers({1027, length});
    const auto at = reader_of(x);
    const auto folded = [&](auto combine) {
      return [&, combine](std::int64_t row, std::int64_t /*column*/) {
        double total = at(row, 0);
        for (std::int64_t i = 1; i < length; ++i) total = combine(total, at(row, i));
        return total;
      };
    };
    EXPECT_TRUE(holds(sum(x, 1).unsqueeze(1), folded([](double a, double b) { return a + b; })));
    EXPECT_TRUE(holds(amin(x, 1).unsqueeze(1), folded([](double a, double b) { return std::min(a, b); })));
  }
}

TEST(LayoutSweep, NarrowColumnsAreFoldedWhole) {
  for (std::int64_t columns = 2; columns <= 9; ++columns) {
    for (const std::int64_t rows : {32, 40, 64, 131}) {
      const Tensor x = small_integers({rows, columns});
      const auto at = reader_of(x);
      const auto folded = [&](auto combine) {
        return [&, combine](std::int64_t /*row*/, std::int64_t column) {
          double total = at(0, column);
          for (std::int64_t i = 1; i < rows; ++i) total = combine(total, at(i, column));
          return total;
        };
      };
      EXPECT_TRUE(holds(sum(x, 0).unsqueeze(0), folded([](double a, double b) { return a + b; })));
      EXPECT_TRUE(holds(amax(x, 0).unsqueeze(0), folded([](double a, double b) { return std::max(a, b); })));
    }
  }
}

// Column j has its one unusual value in row j % rows.
TEST(LayoutSweep, FoldsSeeEachElementOfAColumn) {
  for (const DType dtype : {float32, float64}) {
    for (const std::int64_t rows : {1, 2, 8, 9, 16, 17, 64, 75}) {
      for (const std::int64_t columns : {127, 128, 255, 256, 301, 1030, 2100}) {
        const Tensor marked = remainder(arange(columns), rows) == arange(rows).unsqueeze(1);
        const auto with = [&](double usual, double unusual) {
          return shifted(where(marked, unusual, full({rows, columns}, usual, {.dtype = dtype})), rows % 7);
        };
        const auto all_are = [&](const Tensor& got, double want) { return near(got, full({columns}, want), 0, 0); };
        EXPECT_TRUE(all_are(sum(with(1, 3), 0), static_cast<double>(rows + 2))) << marked.shape();
        EXPECT_TRUE(all_are(amax(with(-2, -1), 0), -1)) << marked.shape();
        EXPECT_TRUE(all_are(amin(with(2, 1), 0), 1)) << marked.shape();
        EXPECT_TRUE(all_are(amax(with(1, NAN), 0), NAN)) << marked.shape();
        EXPECT_TRUE(all_are(amin(with(1, NAN), 0), NAN)) << marked.shape();
      }
    }
  }
}

TEST(LayoutSweep, ColumnsThatMustBeCopiedAreFoldedWhole) {
  for (const DType dtype : {float16, int32, int64, float32, float64}) {
    for (const Shape& shape : {Shape{131, 3}, {64, 100}, {70, 1024}, {130, 2048}, {67, 2049}, {3, 3000}}) {
      const Tensor x = randint(-3, 4, shape).to(dtype);
      const Tensor spaced = stack({x, full_like(x, 100)}, 2).select(2, 0);
      const std::vector<double> values = x.to_vector<double>();
      const std::int64_t columns = x.size(1);
      std::vector<double> sums(columns);
      std::vector<double> maxima(columns, -HUGE_VAL);
      for (std::int64_t i = 0; i < x.numel(); ++i) {
        sums[i % columns] += values[i];
        maxima[i % columns] = std::max(maxima[i % columns], values[i]);
      }
      EXPECT_EQ(sum(spaced, 0).to_vector<double>(), sums) << dtype << shape;
      EXPECT_EQ(amax(spaced, 0).to_vector<double>(), maxima) << dtype << shape;
    }
  }
}

TEST(LayoutSweep, AddsToRowsOfAnyLength) {
  const std::vector<std::int64_t> picks = {2, 0, 2};
  for (const DType dtype : {int64, float32, float64}) {
    for (const std::int64_t length : {63, 64, 101}) {
      const Tensor x = small_integers({3, length}, dtype);
      const auto at = reader_of(x);
      EXPECT_TRUE(holds(index_add(x, 0, tensor(picks), x), [&](std::int64_t i, std::int64_t j) {
        return at(i, j) + (i == 0 ? at(1, j) : 0) + (i == 2 ? at(0, j) + at(2, j) : 0);
      }));
    }
  }
}

// A long loop writes some elements twice, but must not read what it has written, or stray past either end.
TEST(LayoutSweep, AppliesANumberOnceAtAnyAddress) {
  for (const DType dtype : {float32, float64}) {
    for (const std::int64_t length : {15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129, 143, 144, 145}) {
      for (std::int64_t offset = 0; offset < 16; ++offset) {
        const Tensor room = small_integers({1, length + 32}, dtype);
        const auto before = reader_of(room);
        Tensor part = room.narrow(1, offset, length);
        EXPECT_TRUE(holds(7 - part, [&](std::int64_t i, std::int64_t j) { return 7 - before(i, offset + j); }));
        part += 3;
        EXPECT_TRUE(
            holds(room, [&](std::int64_t i,
                            std::int64_t j) { return before(i, j) + (j >= offset && j < offset + length ? 3 : 0); }))
            << "from " << offset;
      }
    }
  }
}

TEST(LayoutSweep, TransposedAndBroadcastOperands) {
  for (const DType dtype : {uint8, int32, float32, float64}) {
    for (const Shape& shape : {Shape{2, 300},
                               {5, 97},
                               {7, 6},
                               {9, 7},
                               {17, 257},
                               {35, 530},
                               {130, 515},
                               {9, 2047},
                               {9, 2048},
                               {9, 2049},
                               {701, 97}}) {
      const Tensor a = small_integers(shape, dtype);
      const Tensor source = small_integers({shape[1], shape[0]}, dtype);
      const Tensor b = source.transpose();
      const Tensor flags = (source > 50).transpose();
      const auto in_a = reader_of(a);
      const auto in_source = reader_of(source);
      using Index = std::int64_t;
      EXPECT_TRUE(holds(b.contiguous(), [&](Index i, Index j) { return in_source(j, i); }));
      EXPECT_TRUE(holds(a + b, [&](Index i, Index j) { return in_a(i, j) + in_source(j, i); }));
      EXPECT_TRUE(holds(a + a[0], [&](Index i, Index j) { return in_a(i, j) + in_a(0, j); }));
      EXPECT_TRUE(holds(a.clone() += a.narrow(1, 0, 1), [&](Index i, Index j) { return in_a(i, j) + in_a(i, 0); }));
      EXPECT_TRUE(holds(a[1] + a, [&](Index i, Index j) { return in_a(1, j) + in_a(i, j); }));
      EXPECT_TRUE(
          holds(where(a[0] > 50, a, a + a), [&](Index i, Index j) { return in_a(i, j) * (in_a(0, j) > 50 ? 1 : 2); }));
      EXPECT_TRUE(holds(a.clone() += b, [&](Index i, Index j) { return in_a(i, j) + in_source(j, i); }));
      EXPECT_TRUE(holds(where(flags, a, b),
                        [&](Index i, Index j) { return in_source(j, i) > 50 ? in_a(i, j) : in_source(j, i); }));
    }
  }
}

TEST(LayoutSweep, TransposesFewLongRows) {
  const int threads = num_threads();
  set_num_threads(3);
  for (const std::int64_t rows : {2, 6, 31}) {
    const Tensor source = small_integers({50'001, rows});
    const auto turned = [at = reader_of(source)](std::int64_t i, std::int64_t j) { return at(j, i); };
    EXPECT_TRUE(holds(source.transpose().contiguous(), turned));
    EXPECT_TRUE(holds(zeros({rows, 50'001, 2}, {.dtype = float64}).select(2, 1).copy_(source.transpose()), turned));
  }
  set_num_threads(threads);
}

TEST(LayoutSweep, AnEmptyTransposedPieceWritesNothing) {
  const Tensor x = small_integers({1, 8, 6}).transpose(1, 2);
  set_memory_checks(true);
  EXPECT_TRUE(identical(cat({x.contiguous(), x.narrow(0, 0, 0)}, 0), x));
  set_memory_checks(false);
  EXPECT_EQ(damaged_guards(), 0U);
}

// Just over 32 MiB, in rows that start anywhere in a cache line.
TEST(LayoutSweep, ResultsThatOutgrowTheCaches) {
  constexpr std::int64_t kRows = 2049;
  constexpr std::int64_t kColumns = 4099;
  using Index = std::int64_t;
  const Tensor column = arange(kRows).unsqueeze(1).to(float32);
  const Tensor row = (arange(kColumns) * kRows).to(float32);
  const auto at = [](Index i, Index j) { return i + j * kRows; };
  const Tensor x = column + row;
  EXPECT_TRUE(holds<float>(x, at));
  EXPECT_TRUE(holds<float>(x + x, [&](Index i, Index j) { return 2 * at(i, j); }));
  EXPECT_TRUE(holds<float>(x.to(int32), at));
  EXPECT_TRUE(holds<float>(flip(x, {0}), [&](Index i, Index j) { return at(kRows - 1 - i, j); }));
  EXPECT_TRUE(holds<float>(cat({column, x}, 1), [&](Index i, Index j) { return j == 0 ? i : at(i, j - 1); }));
  const Tensor doubled = interpolate(x.narrow(0, 0, 1025).reshape({1, 1, 1025, kColumns}), {.size = {2050, kColumns}});
  EXPECT_TRUE(holds<float>(doubled[0][0], [&](Index i, Index j) { return at(i / 2, j); }));
}

TEST(LayoutSweep, WideAndNarrowElementsThatOutgrowTheCaches) {
  using Index = std::int64_t;
  const auto counting = [](Index rows, Index columns, DType dtype) {
    return arange(rows).unsqueeze(1).to(dtype) + arange(columns).to(dtype);
  };
  const Tensor wide = counting(1025, 4099, float64);
  EXPECT_TRUE(holds(wide, [](Index i, Index j) { return i + j; }));
  EXPECT_TRUE(holds(wide.to(int64), [](Index i, Index j) { return i + j; }));
  EXPECT_TRUE(holds(full_like(wide, 7), [](Index /*i*/, Index /*j*/) { return 7; }));
  EXPECT_TRUE(holds(wide.narrow(1, 0, 1).expand(wide.shape()).contiguous(), [](Index i, Index /*j*/) { return i; }));
  const Tensor narrow = counting(8193, 4099, uint8);
  EXPECT_TRUE(holds<std::uint8_t>(narrow, [](Index i, Index j) { return i + j; }));
}

TEST(LayoutSweep, RangesOfAnyLength) {
  constexpr std::int64_t kStart = (std::int64_t{1} << 60) + 1;
  for (const std::int64_t count : {1, 7, 8, 9, 512, 1031}) {
    for (const std::int64_t step : {1, -3}) {
      EXPECT_TRUE(holds<std::int64_t>(arange(kStart, kStart + count * step, step).unsqueeze(0),
                                      [&](std::int64_t /*row*/, std::int64_t i) { return kStart + i * step; }));
    }
  }
}

TEST(LayoutSweep, ScansColumnsOfAnyNumber) {
  for (const DType dtype : {int64, float32, float64}) {
    for (const std::int64_t columns : {1, 2, 3, 4, 5, 6, 7, 8, 9, 127, 129, 512, 513, 1537}) {
      const Tensor x = small_integers({2, 20, columns}, dtype);
      std::vector<double> want = x.to_vector<double>();
      for (std::int64_t i = 0; i < x.numel(); ++i) want[i] += i / columns % 20 != 0 ? want[i - columns] : 0;
      EXPECT_EQ(cumsum(x, 1).to_vector<double>(), want) << dtype << " " << columns;
    }
  }
}

TEST(LayoutSweep, JoinsLongRows) {
  for (const DType dtype : {uint8, float32}) {
    const Tensor a = small_integers({70, 3 * 171}, dtype);
    const Tensor b = small_integers({70, 3 * 200}, dtype);
    const auto in_a = reader_of(a);
    const auto in_b = reader_of(b);
    const auto joined = [&](std::int64_t i, std::int64_t j) { return j < 513 ? in_a(i, j) : in_b(i, j - 513); };
    EXPECT_TRUE(holds(cat({a, b}, 1), joined));
    EXPECT_TRUE(holds(cat({a.reshape({7, 10, -1, 3}), b.reshape({7, 10, -1, 3})}, 2).reshape({70, -1}), joined));
  }
}

TEST(LayoutSweep, TakesRowsOfAnyLength) {
  const std::vector<std::int64_t> picks = {4, 0, 6, 6, 1, 3, 2, 5, 0, 0, 4, 1, 6, 2, 3};
  for (const std::int64_t length : {511, 512, 513, 575, 576, 1001, 16384, 16385}) {
    const Tensor x = small_integers({7, length}, uint8);
    const auto at = reader_of(x);
    EXPECT_TRUE(
        holds(index_select(x, 0, tensor(picks)), [&](std::int64_t i, std::int64_t j) { return at(picks[i], j); }));
  }
}

TEST(LayoutSweep, TakesRowsFromMoreThanTheCachesHold) {
  const std::vector<std::int64_t> picks = {2099, 0, 6, 6, 1000, 3, 2098, 5, 0, 77, 4, 1, 600, 2, 3};
  const Tensor x = arange(2100).unsqueeze(1).to(float32) + (arange(4093) * 2100).to(float32);
  for (const std::int64_t length : {4000, 4093}) {
    EXPECT_TRUE(holds(index_select(x.narrow(1, 0, length), 0, tensor(picks)),
                      [&](std::int64_t i, std::int64_t j) { return picks[i] + 2100 * j; }));
  }
}

TEST(LayoutSweep, SearchesShortAndLongRowsAlike) {
  const std::vector<float> values = randint(-1, 42, {77}).to_vector<float>();
  for (const std::int64_t length : {1, 7, 8, 9, 32, 33, 64, 65, 128, 129}) {
    std::vector<float> keys = randint(0, 40, {length}).to_vector<float>();
    std::ranges::sort(keys);
    for (const bool right : {false, true}) {
      const auto place = [&](std::int64_t /*row*/, std::int64_t i) {
        return (right ? std::ranges::upper_bound(keys, values[i]) : std::ranges::lower_bound(keys, values[i])) -
               keys.begin();
      };
      for (const Tensor& sorted : {tensor(keys), pad(tensor(keys), {0, 1}, {.value = NAN})})
        EXPECT_TRUE(holds(searchsorted(sorted, tensor(values), right).unsqueeze(0), place)) << length;
    }
  }
}

TEST(LayoutSweep, SoftmaxOfAnyNumberOfRows) {
  for (const std::int64_t columns : {31, 32, 33, 256, 300, 1025, 2100}) {
    for (const std::int64_t rows : {1, 7, 9, 19}) {
      const Tensor x = randn({rows, columns}) + 100 * arange(rows).unsqueeze(1);
      std::vector<double> want = x.to_vector<double>();
      for (std::int64_t row = 0; row < rows; ++row) {
        double* const values = want.data() + row * columns;
        double total = 0;
        for (std::int64_t i = 0; i < columns; ++i)
          total += values[i] = std::exp(values[i] - 100 * static_cast<double>(row));
        for (std::int64_t i = 0; i < columns; ++i) values[i] /= total;
      }
      EXPECT_TRUE(near(softmax(x, 1), tensor(want).reshape(x.shape()), 2e-6, 0)) << x.shape();
    }
  }
}

TEST(LayoutSweep, CrossEntropyOfFewClassesHasItsGradient) {
  for (std::int64_t classes = 1; classes <= 9; ++classes) {
    const Tensor logits = randn({45, classes}).requires_grad_();
    const Tensor labels = randint(classes, {45});
    const auto at = reader_of(logits);
    std::vector<double> want;
    for (std::int64_t row = 0; row < 45; ++row) {
      double total = 0;
      for (std::int64_t i = 0; i < classes; ++i) total += std::exp(at(row, i));
      for (std::int64_t i = 0; i < classes; ++i)
        want.push_back((std::exp(at(row, i)) / total - (labels[row].item<std::int64_t>() == i ? 1 : 0)) / 45);
    }
    const Tensor got = autograd::grad(cross_entropy(logits, labels), {logits})[0];
    EXPECT_TRUE(near(got, tensor(want).reshape(logits.shape()), 1e-5, 1e-8)) << classes;
  }
}

}  // namespace
}  // namespace reel::test
