// The CPU takes the images of a light convolution a few at a time, once there are many. The op table has too few.
#include <reel/autograd/grad.h>
#include <reel/core/core.h>

#include <vector>

#include "tests/support/checks.h"

namespace reel::test {
namespace {

struct Case {
  std::int64_t images;
  std::int64_t channels;
  std::int64_t height;
  std::int64_t width;
  std::int64_t filters;
  std::int64_t window;  // its height; it is one column wider
  std::int64_t stride;
  std::int64_t padding;
  std::int64_t dilation;
};

// Padded and not, with shares of one batch and of several, even and uneven.
const std::vector<Case> kCases = {{45, 1, 20, 22, 20, 5, 1, 0, 1}, {131, 5, 15, 17, 7, 3, 1, 1, 1},
                                  {37, 9, 30, 28, 3, 3, 2, 2, 2},  {150, 2, 40, 41, 9, 2, 1, 1, 1},
                                  {9, 3, 70, 66, 4, 3, 1, 2, 2},   {4100, 6, 3, 3, 5, 3, 1, 1, 1}};

// The result, and the gradients of the input and the weight.
std::vector<Tensor> computed(const Case& c, const Tensor& x, const Tensor& weight, const Tensor& bias,
                             const Tensor& upstream) {
  const Tensor y = conv2d(x, weight, bias, {.stride = c.stride, .padding = c.padding, .dilation = c.dilation});
  const std::vector<Tensor> gradients = autograd::grad(y, {x, weight}, {.upstream = upstream});
  return {y.detach(), gradients[0], gradients[1]};
}

Shape output_shape(const Case& c) {
  const auto side = [&](std::int64_t size, std::int64_t window) {
    return (size + 2 * c.padding - c.dilation * (window - 1) - 1) / c.stride + 1;
  };
  return {c.images, c.filters, side(c.height, c.window), side(c.width, c.window + 1)};
}

std::vector<Tensor> by_plain_loops(const Case& c, const Tensor& x, const Tensor& weight, const Tensor& bias,
                                   const Tensor& upstream) {
  const std::vector<double> in = x.to_vector<double>();
  const std::vector<double> taps = weight.to_vector<double>();
  const std::vector<double> shifts = bias.to_vector<double>();
  const std::vector<double> grad = upstream.to_vector<double>();
  std::vector<double> out(grad.size());
  std::vector<double> in_grad(in.size());
  std::vector<double> tap_grad(taps.size());
  const std::int64_t rows = upstream.size(2);
  const std::int64_t columns = upstream.size(3);
  for (std::int64_t at = 0; at < std::ssize(out); ++at) {
    const std::int64_t image = at / (c.filters * rows * columns);
    const std::int64_t filter = at / (rows * columns) % c.filters;
    const std::int64_t top = at / columns % rows * c.stride - c.padding;
    const std::int64_t left = at % columns * c.stride - c.padding;
    out[at] = shifts[filter];
    std::int64_t tap = filter * c.channels * c.window * (c.window + 1);
    for (std::int64_t channel = 0; channel < c.channels; ++channel) {
      for (std::int64_t row = top; row < top + c.window * c.dilation; row += c.dilation) {
        for (std::int64_t column = left; column < left + (c.window + 1) * c.dilation; column += c.dilation, ++tap) {
          if (row < 0 || row >= c.height || column < 0 || column >= c.width) continue;
          const std::int64_t cell = ((image * c.channels + channel) * c.height + row) * c.width + column;
          out[at] += in[cell] * taps[tap];
          in_grad[cell] += grad[at] * taps[tap];
          tap_grad[tap] += grad[at] * in[cell];
        }
      }
    }
  }
  return {tensor(out).reshape(upstream.shape()), tensor(in_grad).reshape(x.shape()),
          tensor(tap_grad).reshape(weight.shape())};
}

// Small integers, so that every order of summing gives exactly the same result.
TEST(ConvolutionSweep, IsExactOnManyImages) {
  set_memory_checks(true);
  for (const Case& c : kCases) {
    const DType dtype = c.window == 2 ? float64 : float32;
    const auto draw = [&](const Shape& shape) { return randint(-3, 4, shape, {.dtype = dtype}); };
    const Tensor x = draw({c.images, c.channels, c.height, c.width}).requires_grad_();
    const Tensor weight = draw({c.filters, c.channels, c.window, c.window + 1}).requires_grad_();
    const Tensor bias = draw({c.filters});
    const Tensor dense = draw(output_shape(c));
    for (const Tensor& upstream : {dense, where(rand(dense.shape()) < 0.05, dense, 0)}) {
      const std::vector<Tensor> got = computed(c, x, weight, bias, upstream);
      const std::vector<Tensor> want = by_plain_loops(c, x, weight, bias, upstream);
      for (int i = 0; i < 3; ++i) EXPECT_TRUE(near(got[i], want[i], 0, 0)) << x.shape() << ", part " << i;
      const Tensor rectified =
          conv2d(x, weight, bias,
                 {.stride = c.stride, .padding = c.padding, .dilation = c.dilation, .activation = Activation::relu});
      EXPECT_TRUE(near(rectified, relu(want[0]), 0, 0)) << x.shape();
    }
  }
  set_memory_checks(false);
  EXPECT_EQ(damaged_guards(), 0U);
}

TEST(ConvolutionSweep, RoundsAlikeAtAnyThreadCount) {
  const int threads = num_threads();
  for (const Case& c : kCases) {
    const Tensor x = randn({c.images, c.channels, c.height, c.width}).requires_grad_();
    const Tensor weight = randn({c.filters, c.channels, c.window, c.window + 1}).requires_grad_();
    const Tensor upstream = randn(output_shape(c));
    set_num_threads(1);
    const std::vector<Tensor> alone = computed(c, x, weight, {}, upstream);
    for (const int count : {2, 5}) {
      set_num_threads(count);
      const std::vector<Tensor> shared = computed(c, x, weight, {}, upstream);
      for (int i = 0; i < 3; ++i) EXPECT_TRUE(identical(shared[i], alone[i])) << x.shape() << ", part " << i;
    }
  }
  set_num_threads(threads);
}

}  // namespace
}  // namespace reel::test
