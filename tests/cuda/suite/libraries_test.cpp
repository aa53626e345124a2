// What is asked of cuBLAS and cuDNN, on the test double. The CPU gives the expected values.
#include <cublasLt.h>
#include <cudnn.h>
#include <reel/autograd/grad.h>
#include <reel/graph/capture.h>
#include <reel/nn/nn.h>
#include <reel/optim/optim.h>

#include <cmath>
#include <map>

#include "tests/cuda/suite/stand_in.h"

namespace reel::test {
namespace {

using View = std::function<Tensor(const Tensor&)>;

// Eighths, whose short sums of products are exact in every dtype's accumulator.
Tensor eighths(const Shape& shape, DType dtype = float32) { return (randint(-8, 9, shape).to(float32) / 8).to(dtype); }

// 1 + 2^-12 is 1 in TF32.
constexpr float kFine = 1 + 0x1p-12F;

class Cublas : public OnDouble {
 protected:
  // Multiplies views of two blocks on both devices, and returns how often cuBLAS was called.
  int multiply(const View& left, const View& right, DType dtype = float32) const {
    const Tensor a = eighths({3, 12, 12}, dtype);
    const Tensor b = eighths({3, 12, 12}, dtype);
    return calls("cublasLtMatmul", [&] {
      EXPECT_TRUE(near(matmul(left(a.to(gpu)), right(b.to(gpu))), matmul(left(a), right(b)), 0, 0));
    });
  }
};

View corner(std::int64_t rows, std::int64_t columns, std::int64_t start, bool transposed) {
  return [=](const Tensor& x) { return (transposed ? x.transpose() : x).narrow(1, start, rows).narrow(2, 0, columns); };
}

TEST_F(Cublas, TakesTransposedPaddedAndMisalignedMatricesInBatches) {
  for (const DType dtype : {float32, float64, float16, bfloat16}) {
    for (const Ints& size : {Ints{4, 7, 5}, Ints{1, 7, 5}, Ints{4, 1, 5}, Ints{4, 7, 1}, Ints{1, 1, 1}}) {
      for (int form = 0; form < 8; ++form) {
        SCOPED_TRACE(testing::Message() << dtype << ", " << size[0] << size[1] << size[2] << ", form " << form);
        const View left = corner(size[0], size[2], form / 4, form % 2 == 1);
        const View right = corner(size[2], size[1], form / 4 * 3, form / 2 % 2 == 1);
        EXPECT_EQ(multiply(left, right, dtype), 1);
        EXPECT_EQ(multiply([&](const Tensor& x) { return left(x).select(0, 1); }, right, dtype), 1);
      }
    }
  }
}

TEST_F(Cublas, IsNotGivenWhatItCannotRead) {
  const View whole = [](const Tensor& x) { return x; };
  EXPECT_EQ(multiply(whole, whole, int32), 0);
  // The double refuses a leading dimension that is too small, and a negative stride.
  multiply(whole, [](const Tensor& x) { return x.narrow(1, 0, 1).expand({3, 12, 12}); });
  using namespace indexing;
  const Slice reversed = slice(_, _, -1);
  multiply([&](const Tensor& x) -> Tensor { return x[reversed]; }, whole);
  multiply([&](const Tensor& x) -> Tensor { return x[{_, reversed}]; }, whole);
  multiply([&](const Tensor& x) -> Tensor { return x[{_, _, reversed}]; }, whole);
}

TEST_F(Cublas, FusesBiasAndRelu) {
  for (const DType dtype : {float32, float64, float16, bfloat16}) {
    for (const int start : {0, 1}) {
      const Tensor x = eighths({6, 5}, dtype);
      const Tensor weight = eighths({7, 5}, dtype);
      const Tensor bias = eighths({8}, dtype);
      const Tensor inputs[] = {x.to(gpu), weight.to(gpu), bias.to(gpu).narrow(0, start, 7)};
      const auto run = [&] {
        EXPECT_TRUE(near(linear(inputs[0], inputs[1], inputs[2], Activation::relu),
                         relu(linear(x, weight, bias.narrow(0, start, 7))), 0, 0));
      };
      run();
      EXPECT_EQ(calls("cublasLtMatmul", run), 1);
      EXPECT_EQ(calls("cuLaunchKernel", run), 0);
      EXPECT_EQ(calls("cublasLtMatmulAlgoGetHeuristic", run), 0);
    }
  }
}

TEST_F(Cublas, ReluKeepsNanWhateverTheEpilogueDoes) {
  std::int64_t rows = 20;
  for (const DType dtype : {float32, float64, float16, bfloat16}) {
    for (const bool keeps_nan : {false, true}) {
      fake.relu_keeps_nan = keeps_nan;
      const Tensor x = cat({eighths({++rows, 4}, dtype), full({1, 4}, NAN).to(dtype)});
      const Tensor weight = eighths({3, 4}, dtype);
      const Tensor bias = eighths({3}, dtype);
      EXPECT_TRUE(
          near(linear(x.to(gpu), weight.to(gpu), bias.to(gpu), Activation::relu), relu(linear(x, weight, bias)), 0, 0));
    }
  }
}

TEST_F(Cublas, FailuresAndRefusals) {
  const auto product = [&](std::int64_t rows) { return matmul(ones({rows, 3}).to(gpu), ones({3, 2}).to(gpu)); };
  fake.failures["cublasLtMatmulAlgoGetHeuristic"] = {CUBLAS_STATUS_NOT_SUPPORTED};
  EXPECT_EQ(calls("cublasLtMatmul", [&] { EXPECT_TRUE(near(product(101), full({101, 2}, 3.0F))); }), 0);
  fake.failures["cublasLtMatmulAlgoGetHeuristic"] = {CUBLAS_STATUS_ALLOC_FAILED};  // once, which a second try mends
  EXPECT_EQ(calls("cublasLtMatmul", [&] { EXPECT_TRUE(near(product(103), full({103, 2}, 3.0F))); }), 1);
  fake.failures["cublasLtMatmulAlgoGetHeuristic"] = {CUBLAS_STATUS_ALLOC_FAILED, 2};
  EXPECT_TRUE(throws<MemoryError>([&] { product(102); }, {"cuBLAS"}));
  fake.failures["cublasLtMatmul"] = {CUBLAS_STATUS_EXECUTION_FAILED};
  EXPECT_TRUE(throws<DeviceError>([&] { product(102); }, {"cuBLAS", "CUBLAS_STATUS_EXECUTION_FAILED"}));
  EXPECT_EQ(calls("cublasLtMatmul", [&] { EXPECT_TRUE(near(product(102), full({102, 2}, 3.0F))); }), 1);
}

class Cudnn : public OnDouble {
 protected:
  void SetUp() override {
    OnDouble::SetUp();
    if (!fake.can_plan_convolutions()) GTEST_SKIP() << "this version of cuDNN does not take the double's H100";
  }

  // Compares the result and its three gradients with the CPU's, and returns how often cuDNN was called.
  int convolve(const Shape& image, const Shape& filter, const ConvOptions& options, DType dtype = float32,
               std::int64_t skipped = 0) const {
    const Tensor x = with_layout(eighths(image, dtype), Layout::channels_last);
    const Tensor weight = eighths(filter, dtype);
    const Tensor bias = eighths({filter[0]}, dtype);
    const auto results_on = [&](Device device) {
      const std::vector<Tensor> inputs = {
          x.to(device).narrow(0, skipped, x.size(0) - skipped).detach().requires_grad_(),
          weight.to(device).detach().requires_grad_(), bias.to(device).detach().requires_grad_()};
      const Tensor y = conv2d(inputs[0], inputs[1], inputs[2], options);
      manual_seed(1);
      std::vector<Tensor> results = autograd::grad(y, inputs, {.upstream = eighths(y.shape(), dtype).to(device)});
      results.push_back(y);
      return results;
    };
    // In 16 bits, the sum is rounded before the bias is added.
    const double tolerance = is_half(dtype) ? 0x1p-6 : 0;
    return calls("cudnnBackendExecute", [&] {
      const std::vector<Tensor> got = results_on(gpu);
      const std::vector<Tensor> want = results_on(Device());
      for (std::size_t i = 0; i < want.size(); ++i) EXPECT_TRUE(near(got[i], want[i], tolerance, tolerance)) << i;
    });
  }
};

TEST_F(Cudnn, TakesEachPass) {
  for (const DType dtype : {float32, float64, float16, bfloat16}) {
    SCOPED_TRACE(to_string(dtype));
    EXPECT_EQ(convolve({2, 3, 7, 6}, {4, 3, 3, 2}, {}, dtype), 3);
    EXPECT_EQ(convolve({3, 3, 7, 5}, {4, 3, 3, 2}, {}, dtype, 1), 3);
  }
  EXPECT_EQ(
      convolve({2, 4, 9, 8}, {6, 2, 3, 2}, {.stride = {2, 1}, .padding = {1, 2}, .dilation = {1, 3}, .groups = 2}), 3);
  EXPECT_EQ(convolve({2, 3, 5, 4}, {3, 1, 2, 2}, {.groups = 3, .activation = Activation::relu}), 3);
  EXPECT_EQ(convolve({1, 1, 1, 1}, {1, 1, 1, 1}, {.padding = 2}), 3);
}

TEST_F(Cudnn, PlansAreKept) {
  convolve({2, 2, 5, 5}, {3, 2, 3, 3}, {});
  EXPECT_EQ(calls("cudnnBackendGetAttribute", [&] { convolve({2, 2, 5, 5}, {3, 2, 3, 3}, {}); }), 0);
}

// For these sizes, the real cuDNN suggests such engines first.
TEST_F(Cudnn, EnginesAreDeterministicAndKeepTheirPrecision) {
  fake.numerical_notes.clear();
  for (const DType dtype : {float32, float64}) EXPECT_EQ(convolve({8, 20, 12, 12}, {50, 20, 5, 5}, {}, dtype), 3);
  fake.numerical_notes.erase(CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP);
  EXPECT_EQ(fake.numerical_notes, std::set<int>());
}

TEST_F(Cudnn, Tf32OnlyWhenAskedFor) {
  const auto expect_sums = [](Device device, float term) {
    const Tensor x = full({8, 64, 8, 8}, kFine).to(device);
    const Tensor weight = ones({64, 64, 1, 1}).to(device);
    EXPECT_TRUE(near(conv2d(x, weight), full({8, 64, 8, 8}, 64 * term), 0, 0));
    EXPECT_TRUE(near(matmul(x.reshape({-1, 64}), weight.reshape({64, 64})), full({512, 64}, 64 * term), 0, 0));
  };
  in_new_process([&] {
    set_variable("REEL_ALLOW_TF32", "1");  // read when a device is opened
    expect_sums(other_gpu, 1);
  });
  expect_sums(gpu, kFine);
}

TEST_F(Cudnn, FailuresAndRefusals) {
  const auto run = [&](std::int64_t batch) { return convolve({batch, 2, 4, 4}, {3, 2, 2, 2}, {}); };
  fake.failures["cudnnBackendFinalize"] = {CUDNN_STATUS_NOT_SUPPORTED_SHAPE};
  EXPECT_EQ(run(11), 2);
  fake.failures["cudnnBackendFinalize of a plan"] = {CUDNN_STATUS_INTERNAL_ERROR_COMPILATION_FAILED};
  EXPECT_EQ(run(12), 3);
  fake.failures["cudnnBackendFinalize of a plan"] = {CUDNN_STATUS_NOT_SUPPORTED, 1000};
  EXPECT_EQ(run(13), 0);
  fake.failures["cudnnBackendFinalize of a plan"] = {CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED};
  EXPECT_EQ(run(15), 3);  // a second try mends one failure
  fake.failures["cudnnBackendFinalize of a plan"] = {CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED, 2};
  EXPECT_TRUE(throws<MemoryError>([&] { run(14); }, {"cuDNN"}));
  for (const char* function : {"cudnnBackendCreateDescriptor", "cudnnBackendSetAttribute", "cudnnBackendFinalize",
                               "cudnnBackendGetAttribute", "cudnnBackendExecute"}) {
    fake.failures[function] = {CUDNN_STATUS_INTERNAL_ERROR};
    EXPECT_TRUE(throws<DeviceError>([&] { run(14); }, {"cuDNN", "CUDNN_STATUS_INTERNAL_ERROR"})) << function;
  }
  EXPECT_EQ(run(14), 3);
}

using CudaTraining = OnDouble;

TEST_F(CudaTraining, ConvnetFollowsTheCpuWithoutWaitingEagerlyAndAsOneGraph) {
  const Tensor images = rand({4, 8, 1, 14, 14});
  const Tensor labels = randint(10, {4, 8});
  const auto losses_on = [&](Device device, bool captured) {
    manual_seed(3);
    nn::Sequential model{nn::Conv2D(6, 3), nn::ReLU(),    nn::MaxPool2D(2), nn::Conv2D(8, 3), nn::ReLU(),
                         nn::MaxPool2D(2), nn::Flatten(), nn::Dense(24),    nn::ReLU(),       nn::Dense(10)};
    model.build({1, 1, 14, 14});
    model.to(device);
    optim::Adam optimizer(model.parameters(), {.lr = 1e-2});
    const auto eager = [&](const Tensor& x, const Tensor& y) {
      optimizer.zero_grad();
      const Tensor loss = cross_entropy(model(x), y);
      loss.backward();
      optimizer.step();
      return loss.detach();
    };
    auto replayed = graph::capture(eager);
    const Tensor losses = zeros({20}, {.device = device});
    const auto take_step = [&](int step) {
      const Tensor x = images.select(0, step % 4).to(device);
      const Tensor y = labels.select(0, step % 4).to(device);
      losses.select(0, step).copy_(captured ? replayed(x, y) : eager(x, y));
    };
    const int settled = captured ? 10 : 1;  // the first step tries cuBLAS's ReLU
    for (int step = 0; step < settled; ++step) take_step(step);
    const int waits = fake.waits;
    std::map<std::string, int> before = fake.calls;
    for (int step = settled; step < 20; ++step) take_step(step);
    EXPECT_EQ(fake.waits, waits);
    if (captured) {
      const auto per_step = [&](const char* name) { return (fake.calls[name] - before[name]) / 10.0; };
      EXPECT_EQ(per_step("cuGraphLaunch"), 1);
      EXPECT_EQ(per_step("cuLaunchKernel"), 3);  // copies: of x and y into the graph's memory, and of the loss
      for (const char* name : {"cuStreamBeginCapture_v2", "cublasLtMatmul", "cudnnBackendExecute", "cuMemAlloc_v2"})
        EXPECT_EQ(per_step(name), 0) << name;
    }
    return losses.to("cpu");
  };
  const Tensor want = losses_on(Device(), false);
  EXPECT_LT(want.select(0, 16).item<float>(), want.select(0, 0).item<float>() - 0.1);
  const Tensor eagerly = losses_on(gpu, false);
  EXPECT_TRUE(near(eagerly, want, 0, 1e-3));
  EXPECT_TRUE(identical(losses_on(gpu, true), eagerly));
}

}  // namespace
}  // namespace reel::test
