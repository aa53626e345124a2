// Finding NVIDIA's libraries, and doing without them.
#include <cuda.h>
#include <dlfcn.h>
#include <reel/cuda/api.h>

#include <filesystem>
#include <fstream>

#include "tests/cuda/suite/stand_in.h"

namespace reel::test {
namespace {

void expect_no_cuda(const std::vector<std::string>& words) {
  EXPECT_TRUE(throws<DeviceError>([] { Device("cuda"); }, words));
  EXPECT_TRUE(throws<DeviceError>([] { ones({2}).to(Device(DeviceType::cuda)); }, words));
  for (const Device device : devices()) EXPECT_NE(device.type(), DeviceType::cuda);
  EXPECT_EQ(sum(ones({3})).item<float>(), 3);
}

// Puts files that cannot be loaded ahead of the double's.
void spoil(const TemporaryFolder& folder, const std::vector<std::string>& files) {
  use_double();
  for (const std::string& file : files) std::ofstream(folder / file) << "not a library";
  for (const auto& entry : std::filesystem::directory_iterator(DOUBLE_DIR)) {
    const std::string link = folder / entry.path().filename();
    if (entry.is_symlink() && !std::filesystem::exists(link)) std::filesystem::create_symlink(entry.path(), link);
  }
  set_variable("REEL_CUDA_PATH", folder.path());
}

bool is_mapped(const std::string& name) {
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.find(name) != std::string::npos) return true;
  }
  return false;
}

TEST(Loading, NoDriverIsAClearError) {
  if (dlopen("libcuda.so.1", RTLD_LAZY) != nullptr) GTEST_SKIP() << "this machine has a driver";
  in_new_process([] {
    set_variable("REEL_CUDA_PATH", "");
    expect_no_cuda({"cuda", "NVIDIA's driver", "libcuda.so.1"});
    for (const char* library : {"libnvrtc", "libcublas", "libcudnn"}) EXPECT_FALSE(is_mapped(library)) << library;
  });
}

TEST(Loading, NoNvrtc) {
  in_new_process([] {
    const TemporaryFolder folder;
    spoil(folder, {cuda::toolkit_file("nvrtc")});
    expect_no_cuda({"NVRTC", folder.path(), "REEL_CUDA_PATH"});
  });
}

TEST(Loading, NoGpu) {
  in_new_process([] {
    use_double().architectures = {};
    expect_no_cuda({"finds no GPU"});
  });
}

TEST(Loading, DriverThatDoesNotStart) {
  in_new_process([] {
    use_double().failures["cuInit"] = {CUDA_ERROR_SYSTEM_DRIVER_MISMATCH};
    expect_no_cuda({"start the driver", "803"});
  });
}

TEST(Loading, OldDriver) {
  in_new_process([] {
    use_double().driver_version = 11080;
    expect_no_cuda({"CUDA 11.8", "update the driver"});
  });
}

TEST(Loading, GpuThatIsTooOldIsLeftOut) {
  in_new_process([] {
    use_double().architectures = {30, 90};
    EXPECT_TRUE(mentions(describe(Device("auto")), {"Test double 1", "sm_90", "NVRTC", "cuBLAS 1", "cuDNN 9."}));
    EXPECT_TRUE(throws<DeviceError>([] { Device("cuda:1"); }));
    EXPECT_TRUE(near(ones({3}, {.device = "cuda"}), ones({3})));
  });
}

TEST(Loading, PortableKernelsServeWithoutCublasAndCudnn) {
  in_new_process([] {
    const TemporaryFolder folder;
    spoil(folder, {cuda::toolkit_file("cublasLt"), "libcudnn.so.9"});
    EXPECT_TRUE(mentions(describe("cuda"), {"no cuBLAS", "no cuDNN"}));
    const Tensor x = randn({2, 3, 6, 5});
    const Tensor weight = randn({4, 3, 3, 2});
    EXPECT_TRUE(near(conv2d(x.to("cuda"), weight.to("cuda")), conv2d(x, weight), 1e-5, 1e-5));
    EXPECT_TRUE(near(matmul(x.to("cuda"), x.to("cuda").transpose()), matmul(x, x.transpose()), 1e-5, 1e-5));
  });
}

struct Probe : cuda::Library {
  Probe() : Library("The probe", "libreel_probe.so.1") {}
  REEL_FUNCTION(cuInit);
};

TEST(Loading, LibrariesAreFoundAmongPythonsPackages) {
  in_new_process([] {
    EXPECT_TRUE(throws<DeviceError>([] { Probe(); }, {"The probe", "libreel_probe.so.1"}));
    const TemporaryFolder folder;
    const std::string prefix = folder / "my [venv]";
    const std::string libraries = prefix + "/lib/python3.12/site-packages/nvidia/cudnn/lib";
    std::filesystem::create_directories(libraries);
    std::filesystem::create_symlink(DOUBLE_DIR "/libcuda.so.1", libraries + "/libreel_probe.so.1");
    set_variable("PATH", "/usr/bin:" + prefix + "/bin");
    EXPECT_EQ(Probe().cuInit(0), CUDA_SUCCESS);
  });
}

}  // namespace
}  // namespace reel::test
