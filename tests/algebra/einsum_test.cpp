// The order of contraction, large networks and bad equations. The op table has the values of small ones.
#include <reel/core/autocast.h>
#include <reel/core/core.h>
#include <reel/core/dispatch.h>
#include <reel/core/internal/contraction_order.h>

#include <algorithm>
#include <random>

#include "tests/support/checks.h"

namespace reel::test {
namespace {

// The ascending step of a binary MERA: three isometries and two disentanglers, their conjugates, and an operator.
constexpr const char* kMera = "Aab,Bcd,Cef,bcgh,deij,Dak,Elm,Fnf,klop,mnqj,ghiopq->ABCDEF";

std::vector<Shape> mera_shapes(int bond) {
  std::vector<Shape> shapes;
  for (const int rank : {3, 3, 3, 4, 4, 3, 3, 3, 4, 4, 6}) shapes.emplace_back(std::vector<int>(rank, bond));
  return shapes;
}

class Multiplications : public Observer {
 public:
  void observe(const Call& call, const Outputs& outputs) override {
    if (call.op.name == "matmul") count += static_cast<double>(outputs[0].numel() * call.input(0).size(-1));
    if (call.op.name == "mul") count += static_cast<double>(outputs[0].numel());
  }
  double count = 0;
};

// The expected costs are those of the orders that opt_einsum 3.4 finds with DynamicProgramming(search_outer=True).
TEST(Einsum, FindsTheBestOrderForTheMeraStep) {
  for (const auto& [bond, cost, cost_of_stack] :
       {std::tuple{2, 2240, 6336}, {4, 796672, 2369536}, {8, 336134144, 1007222784}}) {
    std::vector<Shape> shapes = mera_shapes(bond);
    EXPECT_EQ(einsum_path(kMera, shapes).multiplications, cost);
    shapes.back().push_back(3);  // several operators at once, as one of rank 7
    EXPECT_EQ(einsum_path(std::string(kMera).replace(std::string(kMera).find("->"), 2, "z->z"), shapes).multiplications,
              cost_of_stack);
  }
}

TEST(Einsum, ComputesTheMeraStepInThatOrder) {
  const TensorOptions exact{.dtype = float64};
  const Tensor w = linalg::qr(randn({9, 3}, exact)).q.transpose().reshape({3, 3, 3});
  const Tensor u = linalg::qr(randn({9, 9}, exact)).q.reshape({3, 3, 3, 3});
  const auto ascend = [&](const Tensor& h) {
    return einsum(kMera, {w, w, w, u, u, w, w, w, u, u, h.reshape({3, 3, 3, 3, 3, 3})}).reshape({27, 27});
  };
  // The whole layer as one matrix, from the three sites above to the six below.
  const auto kron = [](const Tensor& a, const Tensor& b) {
    return (a.unsqueeze(1).unsqueeze(3) * b.unsqueeze(1)).reshape({a.size(0) * b.size(0), -1});
  };
  const Tensor site = eye(3, exact);
  const Tensor isometry = w.reshape({3, 9});
  const Tensor layer = matmul(kron(kron(isometry, isometry), isometry),
                              kron(kron(site, kron(u.reshape({9, 9}), u.reshape({9, 9}))), site));
  const Tensor h = randn({27, 27}, exact);
  EXPECT_TRUE(near(ascend(h), matmul(matmul(layer, kron(kron(site, h), eye(9, exact))), layer.transpose()), 0, 1e-12));

  const Tensor identity = eye(27, exact);
  Multiplications seen;
  const Tensor ascended = ascend(identity);
  EXPECT_EQ(seen.count, einsum_path(kMera, mera_shapes(3)).multiplications);
  EXPECT_TRUE(near(ascended, identity, 0, 1e-12));
}

// The textbook recurrence for a chain of matrices gives the least cost.
TEST(Einsum, OrdersLongChainsWell) {
  std::mt19937 random;
  for (const int count : {6, 14, 40}) {
    std::vector<int> sizes(count + 1);
    for (int& size : sizes) size = static_cast<int>(2 + random() % 60);
    std::vector least(count, std::vector<double>(count));
    detail::Network chain{.operands = {}, .output = {0, count}, .sizes = {sizes.begin(), sizes.end()}};
    for (int last = 0; last < count; ++last) {
      chain.operands.push_back({last, last + 1});
      for (int first = last - 1; first >= 0; --first) {
        least[first][last] = 1e300;
        for (int cut = first; cut < last; ++cut) {
          const double join = sizes[first] * sizes[cut + 1] * sizes[last + 1];
          least[first][last] = std::min(least[first][last], least[first][cut] + least[cut + 1][last] + join);
        }
      }
    }
    const auto path = detail::contraction_order(chain);
    EXPECT_LE(path->multiplications, least[0][count - 1] * (count <= detail::kMostOperandsForBestOrder ? 1 : 1.5));
    EXPECT_EQ(detail::contraction_order(chain), path);
    ++chain.sizes[1];
    EXPECT_NE(detail::contraction_order(chain), path);
  }
}

TEST(Einsum, TakesMoreOperandsThanThereAreLetters) {
  std::vector<LabelledTensor> operands;
  Tensor want = eye(3, {.dtype = int64}).expand({2, 3, 3});
  for (int i = 0; i < 100; ++i) {
    operands.push_back({randint(-9, 9, {2, 3, 3}), {-1, i, i + 1}});
    want = matmul(want, operands.back().tensor);
  }
  operands.push_back({tensor({3, 4}), {1000}});
  std::ranges::shuffle(operands, std::mt19937());
  EXPECT_TRUE(identical(einsum(operands, {100, -1, 0}), 7 * want.permute({2, 0, 1})));
}

TEST(Einsum, PromotesAndTakesSymbolicSizes) {
  EXPECT_TRUE(identical(einsum("i,i", {tensor({1, 2}), tensor({0.5, 2.0})}), tensor(4.5)));
  const Tensor x = empty({Dim("batch"), 4, Dim("length")}, {.device = "meta"});
  EXPECT_EQ(einsum("bil,ij,bjm->blm", {x, ones({4, 4}), x}).shape(),
            (Shape{Dim("batch"), Dim("length"), Dim("length")}));
}

TEST(Einsum, FollowsAutocastWhichLinalgIgnores) {
  const Tensor x = randn({3, 3});
  const Tensor inverse = linalg::pinv(x);
  const Autocast mixed(bfloat16);
  EXPECT_TRUE(identical(einsum("ij,jk", {x, x}), matmul(x, x)));
  EXPECT_TRUE(identical(linalg::pinv(x), inverse));
}

TEST(Einsum, ABadEquationNamesItsFault) {
  const Tensor x = ones({2, 2});
  for (const auto& [equation, words] : std::vector<std::pair<std::string, std::string>>{{"ij->i->j", "second '->'"},
                                                                                        {"ij->i,j", "comma"},
                                                                                        {"...i...", "second ellipsis"},
                                                                                        {"i..j", "position 1"},
                                                                                        {"ij-i", "position 2"},
                                                                                        {"i1", "not a letter"},
                                                                                        {"ij->ii", "twice"},
                                                                                        {"", "0 axes"},
                                                                                        {"ijk...", "3 axes"}}) {
    EXPECT_TRUE(throws([&] { einsum(equation, {x}); }, {"einsum", words})) << equation;
  }
  EXPECT_TRUE(throws<ShapeError>([&] { einsum("...,...", {x, ones({3})}); }, {"axis -1 of the ellipsis", "[3]"}));
  EXPECT_TRUE(throws<ShapeError>([&] { einsum({{x, {0}}}, {0}); }, {"[0]", "[2, 2]"}));
  EXPECT_TRUE(throws<ValueError>([&] { einsum({{x, {0, 1}}}, {5}); }, {"label 5"}));
  EXPECT_TRUE(throws<ValueError>([&] { einsum(std::vector<LabelledTensor>(), {}); }, {"operand"}));
}

}  // namespace
}  // namespace reel::test
