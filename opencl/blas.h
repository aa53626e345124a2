// Products through CLBlast, which is loaded on first use.
#pragma once

#include <reel/gpu/runtime.h>
#include <reel/opencl/api.h>

namespace reel::opencl {

/// Whether CLBlast is at hand and wanted. By default GPUs use it; REEL_OPENCL_BLAS=1 or 0 decides for all devices.
bool uses_blas(const gpu::Limits& limits);

/// As `Runtime::workspace_for` and `Runtime::multiply`, where `uses_blas`.
std::optional<std::size_t> blas_workspace(cl_command_queue queue, const gpu::Product& product);
void blas_multiply(cl_command_queue queue, const gpu::Product& product, gpu::Buffer workspace);

}  // namespace reel::opencl
