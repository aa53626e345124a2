#include <reel/opencl/blas.h>

#ifdef REEL_WITH_CLBLAST

#include <clblast_c.h>
#include <dlfcn.h>
#include <reel/core/internal/environment.h>
#include <reel/core/internal/log.h>

#include <mutex>

namespace reel::opencl {
namespace {

// Its C interface is the same for floats and doubles.
template <class T>
struct Routines {
  template <class ForFloat, class ForDouble>
  using Pick = std::conditional_t<std::is_same_v<T, float>, ForFloat, ForDouble>;

  decltype(&CLBlastSGemmTempBufferSize) workspace = nullptr;
  Pick<decltype(&CLBlastSgemmWithTempBuffer), decltype(&CLBlastDgemmWithTempBuffer)> single = nullptr;
  Pick<decltype(&CLBlastSgemmStridedBatched), decltype(&CLBlastDgemmStridedBatched)> batched = nullptr;

  bool find_in(void* library, const std::string& prefix) {
    const auto find = [&]<class Function>(Function& function, const char* name) {
      function = reinterpret_cast<Function>(dlsym(library, (prefix + name).c_str()));
      return function != nullptr;
    };
    return find(workspace, "GemmTempBufferSize") && find(single, "gemmWithTempBuffer") &&
           find(batched, "gemmStridedBatched");
  }
};

struct Library {
  Routines<float> floats;
  Routines<double> doubles;
  bool is_loaded = false;
  std::mutex mutex;

  Library() {
    void* handle = dlopen("libclblast.so.1", RTLD_NOW | RTLD_LOCAL);
    is_loaded = handle != nullptr && floats.find_in(handle, "CLBlastS") && doubles.find_in(handle, "CLBlastD");
    if (!is_loaded) logging::info("opencl: libclblast.so.1 was not found, so products use the portable kernel");
  }
};

Library& library() {
  static auto* const instance = new Library;
  return *instance;
}

// A matrix in BLAS's row-major terms, counted in elements.
struct Operand {
  cl_mem block = nullptr;
  std::size_t offset = 0;
  CLBlastTranspose transpose = CLBlastTransposeNo;
  std::size_t leading = 0;
  std::size_t batch_stride = 0;
};

std::optional<Operand> operand_of(const gpu::Product& product, const gpu::Matrix& matrix, std::int64_t rows,
                                  std::int64_t columns) {
  // An axis of size 1 may have any stride.
  const auto leading = [](std::int64_t lines, std::int64_t line_stride, std::int64_t length, std::int64_t stride) {
    if (length > 1 && stride != 1) return std::int64_t{0};
    if (lines == 1) return length;
    return line_stride >= length ? line_stride : 0;
  };
  const std::int64_t plain = leading(rows, matrix.row_stride, columns, matrix.column_stride);
  const std::int64_t transposed = leading(columns, matrix.column_stride, rows, matrix.row_stride);
  const std::int64_t batch_stride = product.batches > 1 ? matrix.batch_stride : 0;
  const std::int64_t offset = matrix.data.offset / static_cast<std::int64_t>(size_of(product.dtype));
  const std::int64_t end =
      offset + batch_stride * (product.batches - 1) + (plain != 0 ? plain * rows : transposed * columns);
  // For large sizes, CLBlast's batched kernel may ignore an operand's offset and batch stride.
  if (product.batches > 1 && (offset != 0 || batch_stride != rows * columns)) return std::nullopt;
  // Its kernels count in 32 bits.
  if ((plain == 0 && transposed == 0) || batch_stride < 0 || end > INT32_MAX / 2) return std::nullopt;
  return Operand{static_cast<cl_mem>(matrix.data.handle), static_cast<std::size_t>(offset),
                 plain != 0 ? CLBlastTransposeNo : CLBlastTransposeYes,
                 static_cast<std::size_t>(plain != 0 ? plain : transposed), static_cast<std::size_t>(batch_stride)};
}

std::optional<std::array<Operand, 3>> operands_of(const gpu::Product& p) {
  if (p.dtype < float32 || p.bias.handle != nullptr || p.relu) return std::nullopt;
  const std::optional<Operand> a = operand_of(p, p.a, p.m, p.k);
  const std::optional<Operand> b = operand_of(p, p.b, p.k, p.n);
  const std::optional<Operand> c = operand_of(p, p.c, p.m, p.n);
  if (!a || !b || !c || c->transpose != CLBlastTransposeNo) return std::nullopt;
  return std::array{*a, *b, *c};
}

template <class T>
CLBlastStatusCode run(const Routines<T>& routines, cl_command_queue queue, const gpu::Product& p,
                      const std::array<Operand, 3>& operands, cl_mem workspace) {
  const auto& [a, b, c] = operands;
  if (p.batches == 1) {
    return routines.single(CLBlastLayoutRowMajor, a.transpose, b.transpose, p.m, p.n, p.k, 1, a.block, a.offset,
                           a.leading, b.block, b.offset, b.leading, 0, c.block, c.offset, c.leading, &queue, nullptr,
                           workspace);
  }
  return routines.batched(CLBlastLayoutRowMajor, a.transpose, b.transpose, p.m, p.n, p.k, 1, a.block, a.offset,
                          a.leading, a.batch_stride, b.block, b.offset, b.leading, b.batch_stride, 0, c.block, c.offset,
                          c.leading, c.batch_stride, p.batches, &queue, nullptr);
}

}  // namespace

bool uses_blas(const gpu::Limits& limits) {
  const std::string choice = environment("REEL_OPENCL_BLAS");
  return (choice.empty() ? limits.is_gpu : choice != "0") && library().is_loaded;
}

std::optional<std::size_t> blas_workspace(cl_command_queue queue, const gpu::Product& product) {
  const auto operands = operands_of(product);
  if (!operands) return std::nullopt;
  if (product.batches > 1) return 0;  // that routine allocates for itself
  const auto& [a, b, c] = *operands;
  const auto query = product.dtype == float32 ? library().floats.workspace : library().doubles.workspace;
  const std::scoped_lock lock(library().mutex);
  std::size_t bytes = 0;
  // It copies any operand that has an offset, and in a graph's arena each of them may come to have one.
  constexpr std::size_t kOffset = 1;
  if (query(CLBlastLayoutRowMajor, a.transpose, b.transpose, product.m, product.n, product.k, kOffset, a.leading,
            kOffset, b.leading, kOffset, c.leading, &queue, &bytes) != CLBlastSuccess) {
    return std::nullopt;
  }
  return bytes;
}

void blas_multiply(cl_command_queue queue, const gpu::Product& product, gpu::Buffer workspace) {
  const auto operands = operands_of(product);
  auto* const block = static_cast<cl_mem>(workspace.handle);
  const std::scoped_lock lock(library().mutex);
  CLBlastStatusCode status = CLBlastInvalidValue;
  if (operands) {
    status = product.dtype == float32 ? run(library().floats, queue, product, *operands, block)
                                      : run(library().doubles, queue, product, *operands, block);
  }
  check(status, "CLBlast's product");
}

}  // namespace reel::opencl

#else

namespace reel::opencl {

bool uses_blas(const gpu::Limits& /*limits*/) { return false; }
std::optional<std::size_t> blas_workspace(cl_command_queue /*queue*/, const gpu::Product& /*product*/) {
  return std::nullopt;
}
void blas_multiply(cl_command_queue /*queue*/, const gpu::Product& /*product*/, gpu::Buffer /*workspace*/) {}

}  // namespace reel::opencl

#endif
