// Kept launches as CUDA graphs, on the test double.
#include <cuda.h>
#include <reel/core/dispatch.h>

#include <thread>

#include "tests/cuda/suite/stand_in.h"
#include "tests/gpu/placed_call.h"

namespace reel::test {
namespace {

Tensor convolve_and_multiply(Device device) {
  const Tensor image = conv2d(ones({1, 2, 3, 3}).to(device), ones({2, 2, 2, 2}).to(device));
  return matmul(image.reshape({2, 4}), ones({4, 2}).to(device));
}

// x += 1; y = conv2d(x, filters); z = relu(y weight')
class CudaGraphs : public OnDouble {
 protected:
  CudaGraphs() {
    class Attributes : public Observer {
     public:
      void observe(const Call& call, const Outputs& /*outputs*/) override {
        if (call.op.name == "conv2d") kept = call.attrs;
      }
      detail::KeptAttrs kept;
    } seen;
    y = conv2d(x, filters);
    convolution.emplace("conv2d", std::vector{x, filters, Tensor()}, y, seen.kept.list());
    product.emplace("linear", std::vector{y.permute({0, 2, 3, 1}).reshape({4, 2}), weight, Tensor()}, z, Attrs{1});
  }

  std::unique_ptr<LaunchList> keep() const {
    return keep_launches(gpu, [&] {
      x += 1;
      (*convolution)();
      (*product)();
    });
  }

  // How often one launch calls a function. It must compute the right values.
  int launch(LaunchList& list, const char* function) {
    const int count = calls(function, [&] { list.launch(); });
    EXPECT_TRUE(identical(z, full({4, 6}, 16.0F * ++steps)));
    return count;
  }

  const Tensor x = with_layout(zeros({1, 2, 3, 3}), Layout::channels_last).to(gpu);
  const Tensor filters = with_layout(ones({2, 2, 2, 2}), Layout::filters_last).to(gpu);
  const Tensor weight = ones({6, 2}).to(gpu);
  const Tensor z = full({4, 6}, -1.0F).to(gpu);
  Tensor y;
  std::optional<PlacedCall> convolution, product;
  int steps = 0;
};

TEST_F(CudaGraphs, TheSecondLaunchMakesOneGraphOfKernelsAndLibraryCalls) {
  auto list = keep();
  EXPECT_TRUE(identical(z, full({4, 6}, -1.0F)));  // even by the trial of cuBLAS's ReLU
  EXPECT_EQ(launch(*list, "cuStreamBeginCapture_v2"), 0);
  EXPECT_EQ(launch(*list, "cuStreamBeginCapture_v2"), 1);
  EXPECT_EQ(launch(*list, "cuGraphLaunch"), 1);
  for (const char* function : {"cuLaunchKernel", "cublasLtMatmul", "cudnnBackendExecute", "cuMemAlloc_v2"})
    EXPECT_EQ(launch(*list, function), 0) << function;
  EXPECT_TRUE(identical(convolve_and_multiply(gpu), convolve_and_multiply({})));
  list->launch();
  list.reset();
  EXPECT_EQ(fake.graphs, 0);
  EXPECT_TRUE(identical(z, full({4, 6}, 16.0F * (steps + 1))));
}

TEST_F(CudaGraphs, ARefusalLeavesAPlainList) {
  for (const char* function : {"cuStreamCreate", "cuStreamBeginCapture_v2", "cuLaunchKernel", "cudnnSetStream",
                               "cudnnBackendExecute", "cuStreamEndCapture", "cuGraphInstantiateWithFlags"}) {
    SCOPED_TRACE(function);
    const auto list = keep();
    launch(*list, function);
    fake.failures = {{function, {CUDA_ERROR_INVALID_VALUE}}};
    EXPECT_EQ(launch(*list, "cuGraphLaunch"), 0);
    EXPECT_LE(fake.failures[function].times, 0);
    EXPECT_EQ(launch(*list, "cublasLtMatmul"), 1);
    EXPECT_EQ(fake.graphs, 0);
  }
}

TEST_F(CudaGraphs, OtherThreadsGoOnDuringACapture) {
  static std::jthread user_of_libraries;
  const auto list = keep();
  launch(*list, "cuGraphLaunch");
  fake.during_capture = [] {
    std::jthread([] { EXPECT_TRUE(identical(ones({70'000}).to("cuda").narrow(0, 0, 2) + 1, full({2}, 2.0F))); }).join();
    user_of_libraries =
        std::jthread([] { EXPECT_TRUE(identical(convolve_and_multiply("cuda"), convolve_and_multiply({}))); });
  };
  list->launch();
  user_of_libraries.join();
  fake.during_capture = nullptr;
  ++steps;
  EXPECT_EQ(launch(*list, "cuGraphLaunch"), 1);
}

}  // namespace
}  // namespace reel::test
