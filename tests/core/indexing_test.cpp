#include <reel/core/core.h>

#include <numeric>

#include "tests/support/checks.h"

namespace reel::test {
namespace {

using namespace indexing;
using T = const Tensor&;

// What NumPy gives for `np.arange(24).reshape(2, 3, 4)[index]`. The values are thus the positions that were read.
struct Case {
  IndexedTensor (*index)(T);
  Shape shape;
  std::vector<std::int64_t> positions;
};

// clang-format off
const std::vector<Case> kBasic = {
    {[](T x) { return x[1]; }, {3, 4}, {12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23}},
    {[](T x) { return x[{-1, 2}]; }, {4}, {20, 21, 22, 23}},
    {[](T x) { return x[{1, -3, 3}]; }, {}, {15}},
    {[](T x) { return x[{_, 1}]; }, {2, 4}, {4, 5, 6, 7, 16, 17, 18, 19}},
    {[](T x) { return x[{ellipsis, -1}]; }, {2, 3}, {3, 7, 11, 15, 19, 23}},
    {[](T x) { return x[{1, ellipsis, 2}]; }, {3}, {14, 18, 22}},
    {[](T x) { return x[{0, 1, 2, ellipsis}]; }, {}, {6}},
    {[](T x) { return x[{newaxis, 1, newaxis, _, 0}]; }, {1, 1, 3}, {12, 16, 20}},
    {[](T x) { return x[{0, ellipsis, newaxis}]; }, {3, 4, 1}, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}},
    {[](T x) { return x[{0, slice(1, _), slice(_, _, 2)}]; }, {2, 2}, {4, 6, 8, 10}},
    {[](T x) { return x[{slice(_, _, -1), 0, slice(_, _, -3)}]; }, {2, 2}, {15, 12, 3, 0}},
    {[](T x) { return x[{1, slice(-2, _), slice(1, -1)}]; }, {2, 2}, {17, 18, 21, 22}},
    {[](T x) { return x[{0, slice(-99, 99), slice(3, 0, -2)}]; }, {3, 2}, {3, 1, 7, 5, 11, 9}},
    {[](T x) { return x[{1, slice(99, -99, -1), 0}]; }, {3}, {20, 16, 12}},
    {[](T x) { return x[{_, slice(2, 1)}]; }, {2, 0, 4}, {}},
    {[](T x) { return x[{0, 0, slice(-99, _, -1)}]; }, {0}, {}},
    {[](T x) { return x[{0, 0, slice(3, _)}]; }, {1}, {3}},
    {[](T x) { return x[{0, 0, slice(4, _)}]; }, {0}, {}},
    {[](T x) { return x[{0, 0, slice(_, _, 99)}]; }, {1}, {0}},
    {[](T x) { return x[{0, 0, slice(_, -1, -1)}]; }, {0}, {}},
    {[](T x) { return x[{0, 0, slice(_, -5, -1)}]; }, {4}, {3, 2, 1, 0}},
};

const std::vector<Case> kAdvanced = {
    {[](T x) { return x[{tensor({1}), 0}]; }, {1, 4}, {12, 13, 14, 15}},
    {[](T x) { return x[{tensor({1, -2}), 2}]; }, {2, 4}, {20, 21, 22, 23, 8, 9, 10, 11}},
    {[](T x) { return x[{0, _, tensor({3, 0})}]; }, {2, 3}, {3, 7, 11, 0, 4, 8}},
    {[](T x) { return x[{_, tensor({2, 0}), 1}]; }, {2, 2}, {9, 1, 21, 13}},
    {[](T x) { return x[{_, 1, tensor({{0, 1}, {3, 2}})}]; }, {2, 2, 2}, {4, 5, 7, 6, 16, 17, 19, 18}},
    {[](T x) { return x[{tensor({0, 1}), tensor({2, 0})}]; }, {2, 4}, {8, 9, 10, 11, 12, 13, 14, 15}},
    {[](T x) { return x[{tensor({0, 1}), tensor({2, 0}), tensor({1, -1})}]; }, {2}, {9, 15}},
    {[](T x) { return x[{tensor({{0}, {1}}), tensor({2, 0, 1}), 3}]; }, {2, 3}, {11, 3, 7, 23, 15, 19}},
    {[](T x) { return x[{tensor({1, 0}), _, tensor({3, 1})}]; }, {2, 3}, {15, 19, 23, 1, 5, 9}},
    {[](T x) { return x[{tensor({1, 0}), ellipsis, tensor({3, 1})}]; }, {2, 3}, {15, 19, 23, 1, 5, 9}},
    {[](T x) { return x[{_, tensor({0, 2}), ellipsis, tensor({3, 1})}]; }, {2, 2}, {3, 15, 9, 21}},
    {[](T x) { return x[{_, tensor({0, 2}), newaxis, tensor({3, 1})}]; }, {2, 2, 1}, {3, 15, 9, 21}},
    {[](T x) { return x[{newaxis, tensor({1}), slice(1, _), 0}]; }, {1, 1, 2}, {16, 20}},
    {[](T x) { return x[{_, tensor({0, 2}), tensor({3, 1})}]; }, {2, 2}, {3, 9, 15, 21}},
    {[](T x) { return x[{ellipsis, tensor({2})}]; }, {2, 3, 1}, {2, 6, 10, 14, 18, 22}},
    {[](T x) { return x[{slice(_, _, -1), tensor({1}), slice(_, _, -2)}]; }, {2, 1, 2}, {19, 17, 7, 5}},
    {[](T x) { return x[{0, tensor({1, 1, 1}), tensor({2, 2, 0})}]; }, {3}, {6, 6, 4}},
    {[](T x) { return x[{_, arange(0)}]; }, {2, 0, 4}, {}},
    {[](T x) { return x[{tensor({false, true}), 0}]; }, {1, 4}, {12, 13, 14, 15}},
    {[](T x) { return x[{_, tensor({true, false, true}), 0}]; }, {2, 2}, {0, 8, 12, 20}},
    {[](T x) { return x[{0, _, tensor({true, false, false, true})}]; }, {2, 3}, {0, 4, 8, 3, 7, 11}},
    {[](T x) { return x[tensor({{true, false, false}, {false, true, true}})]; }, {3, 4}, {0, 1, 2, 3, 16, 17, 18, 19, 20, 21, 22, 23}},
    {[](T x) { return x[{_, tensor({{true, false, false, false}, {false, false, false, false}, {false, true, false, true}})}]; }, {2, 3}, {0, 9, 11, 12, 21, 23}},
    {[](T x) { return x[{tensor({{true, false, false}, {false, false, true}}), tensor({1, 3})}]; }, {2}, {1, 23}},
    {[](T x) { return x[{tensor({true, true}), _, tensor({false, true, false, true})}]; }, {2, 3}, {1, 5, 9, 15, 19, 23}},
    {[](T x) { return x[{ellipsis, tensor({false, false, false, false})}]; }, {2, 3, 0}, {}},
    {[](T x) { return x[{tensor(true), 0, 1}]; }, {1, 4}, {4, 5, 6, 7}},
    {[](T x) { return x[tensor(false)]; }, {0, 2, 3, 4}, {}},
    {[](T x) { return x[{tensor(1), tensor({2, 0}), 0}]; }, {2}, {20, 12}},
    {[](T x) { return x[{tensor(1), _, tensor(2)}]; }, {3}, {14, 18, 22}},
};
// clang-format on

Tensor counting() { return arange(24).reshape({2, 3, 4}); }

// Checks reading, assigning and adding, on a contiguous tensor and on one with other strides.
void expect_as_numpy(const Case& c) {
  for (const bool strided : {false, true}) {
    const Tensor x = strided ? zeros({4, 3, 2}, {.dtype = int64})[slice(_, _, -1)].permute({2, 1, 0}) : counting();
    x.copy_(counting());
    ASSERT_TRUE(identical(c.index(x), tensor(c.positions).reshape(c.shape)));

    std::vector<std::int64_t> wanted = counting().to_vector<std::int64_t>();
    for (const std::int64_t at : c.positions) wanted[at] = at + 100;
    c.index(x) += 100;
    EXPECT_EQ(x.to_vector<std::int64_t>(), wanted) << "after +=";

    for (std::size_t i = 0; i < c.positions.size(); ++i) wanted[c.positions[i]] = static_cast<std::int64_t>(i);
    c.index(x) = arange(c.positions.size()).reshape(c.shape);
    EXPECT_EQ(x.to_vector<std::int64_t>(), wanted) << "after assigning a tensor";

    for (const std::int64_t at : c.positions) wanted[at] = -1;
    c.index(x) = -1;
    EXPECT_EQ(x.to_vector<std::int64_t>(), wanted) << "after assigning a number";
  }
}

bool writes_through(const Case& c) {
  const Tensor x = counting();
  const Tensor named = c.index(x);
  named.fill_(-1);
  return !equal(x, counting());
}

TEST(Indexing, IntegersAndSlicesGiveViews) {
  for (std::size_t i = 0; i < kBasic.size(); ++i) {
    SCOPED_TRACE(i);
    EXPECT_NO_THROW(expect_as_numpy(kBasic[i]));
    EXPECT_EQ(writes_through(kBasic[i]), !kBasic[i].positions.empty());
  }
}

TEST(Indexing, MasksAndIndexTensorsGiveCopies) {
  for (std::size_t i = 0; i < kAdvanced.size(); ++i) {
    SCOPED_TRACE(i);
    EXPECT_NO_THROW(expect_as_numpy(kAdvanced[i]); EXPECT_FALSE(writes_through(kAdvanced[i])));
  }
}

TEST(Indexing, EverySliceOfAShortVector) {
  constexpr std::int64_t kSize = 4;
  const std::vector<std::int64_t> bounds = {INT64_MIN, -6, -5, -4, -3, -1, 0, 1, 3, 4, 5, INT64_MAX};
  const auto from_start = [](std::int64_t bound) { return bound < 0 ? bound + kSize : bound; };
  for (const std::int64_t start : bounds) {
    for (const std::int64_t stop : bounds) {
      for (const std::int64_t step : {INT64_MIN, -3L, -2L, -1L, 1L, 2L, 5L, INT64_MAX}) {
        std::vector<std::int64_t> wanted;
        for (std::int64_t k = 0; k < kSize; ++k) {
          const std::int64_t at = step > 0 ? k : kSize - 1 - k;
          const bool inside = step > 0 ? from_start(start) <= at && at < from_start(stop)
                                       : from_start(start) >= at && at > from_start(stop);
          if (inside && (wanted.empty() || (at - wanted[0]) % step == 0)) wanted.push_back(at);
        }
        ASSERT_EQ(arange(kSize)[slice(start, stop, step)].to_vector<std::int64_t>(), wanted)
            << start << ':' << stop << ':' << step;
      }
    }
  }
}

TEST(Indexing, RefusesBadIndices) {
  const Tensor x = counting();
  EXPECT_TRUE(throws<IndexError>([&] { x[2]; }, {"2"}));
  EXPECT_TRUE(throws<IndexError>([&] { x[{0, -4}]; }, {"-4"}));
  EXPECT_TRUE(throws<IndexError>([&] { x[INT64_MIN]; }));
  EXPECT_TRUE(throws<IndexError>([&] { x[{_, tensor({0, 3})}]; }, {"3"}));
  EXPECT_TRUE(throws<IndexError>([&] { x[{tensor({0}), 3}]; }, {"3"}));
  EXPECT_TRUE(throws([&] { x[{0, 0, 0, 0}]; }, {"[2, 3, 4]"}));
  EXPECT_TRUE(throws([&] { x[{ellipsis, 0, ellipsis}]; }, {"ellipsis"}));
  EXPECT_TRUE(throws([&] { x[tensor({true, false, true})]; }, {"[3]"}));
  EXPECT_TRUE(throws([&] { x[{tensor({0, 1}), tensor({0, 1, 2})}]; }, {"[2]", "[3]"}));
  EXPECT_TRUE(throws([] { tensor(1)[0]; }));
  EXPECT_TRUE(throws([&] { x[Tensor()]; }));
  EXPECT_TRUE(throws<DTypeError>([&] { x[tensor({0.0})]; }, {"float32"}));
  EXPECT_TRUE(throws<ShapeError>([&] { x[0] = arange(3); }, {"[3, 4]", "[3]"}));
  EXPECT_TRUE(throws<ShapeError>([&] { x[tensor({0})] = arange(3); }, {"[3]"}));
  EXPECT_TRUE(identical(x, counting()));
}

TEST(Assignment, BroadcastsAndConvertsItsValue) {
  const Tensor x = zeros({2, 3}, {.dtype = int32});
  x[_] = tensor({1.9, -1.9, 3.0});
  x[tensor({1})] = tensor({7.5, 8.5, 9.5});
  x[{0, slice(2, _)}] = tensor({{{4}}});  // NumPy drops leading axes of size 1
  EXPECT_TRUE(identical(x, tensor({{1, -1, 4}, {7, 8, 9}}, {.dtype = int32})));
  x[0] = x[1];
  EXPECT_TRUE(near(x, tensor({{7, 8, 9}, {7, 8, 9}})));
}

TEST(Assignment, ToANameOnlyRebindsIt) {
  const Tensor x = zeros({2, 2});
  auto row = x[0];
  row = ones({2});
  row += 1;
  auto picked = x[tensor({0})];
  picked += 1;
  picked[0] = 5;
  EXPECT_TRUE(identical(x, zeros({2, 2})));
  EXPECT_TRUE(identical(picked, full({1, 2}, 5.0)));
}

TEST(Fault, WriteToATemporary) {
  const Tensor x = tensor({{1.0, 2.0}, {3.0, 4.0}});
  const Tensor ids = tensor({1});
  x[x > 2] += 1;
  x[ids] *= 2;
  x[0][ids] -= 3;
  x[1][0] /= 4;
  x[x == 1].fill_(6);
  const Tensor wanted = tensor({{6.0, -1.0}, {2.0, 10.0}});
  EXPECT_TRUE(identical(x, wanted));
  EXPECT_TRUE(throws([&] { x[ids][0] = 1; }, {"copy"}));
  EXPECT_TRUE(throws([&] { x[ids][0][1] += 1; }, {"copy"}));
  EXPECT_TRUE(throws([&] { x[x > 0][ids].zero_(); }, {"copy"}));
  EXPECT_TRUE(identical(x, wanted));
}

TEST(Fault, OverlappingWrite) {
  const std::vector<void (*)(T, T)> writes = {
      [](T a, T from) { a[slice(1, _)] += from[slice(_, -1)]; },
      [](T a, T from) { a[slice(_, -1)] = from[slice(1, _)]; },
      [](T a, T from) { a[slice(_, _, -1)] = from; },
      [](T a, T from) { a -= from.transpose(); },
      [](T a, T from) { a.copy_(from.transpose()); },
      [](T a, T from) { a *= from[0]; },
      [](T a, T from) { a /= from[{0, 1}]; },
      [](T a, T from) { a += from; },
      [](T a, T from) { a[arange(a.size(0) - 1, -1, -1)] = from; },
      [](T a, T from) { from_blob(a.data<float>() + 1, {5}) += from_blob(from.data<float>(), {5}); },
  };
  for (const std::int64_t size : {3, 20, 300}) {
    for (std::size_t i = 0; i < writes.size(); ++i) {
      const Tensor a = rand({size, size}) + 1;
      const Tensor wanted = a.clone();
      writes[i](wanted, a.clone());
      writes[i](a, a);
      EXPECT_TRUE(identical(a, wanted)) << "write " << i << " at size " << size;
    }
  }
  const Tensor ids = tensor({1, 2, 0});
  ids[ids] = tensor({0, 1, 2});
  EXPECT_TRUE(identical(ids, tensor({2, 0, 1})));
}

TEST(Fault, WriteToRepeatedElements) {
  const Tensor x = zeros({3});
  EXPECT_TRUE(throws([&] { x.expand({2, 3}) += 1; }));
  EXPECT_TRUE(throws([&] { x.expand({2, 3}).copy_(ones({2, 3})); }));
  EXPECT_TRUE(identical(x, zeros({3})));
}

}  // namespace
}  // namespace reel::test
