#include <reel/nn/checkpoint.h>

#include <reel/core/internal/fail.h>
#include <reel/nn/internal/checkpoint_file.h>
#include <reel/nn/replicas.h>

#include <cstdint>
#include <exception>
#include <functional>
#include <string_view>

namespace reel::nn {
namespace {

constexpr const char* kExtra = ".extra.";

detail::StoredFile read_checkpoint(const std::string& path) {
  return detail::read_stored("load_checkpoint", path, &detail::kCheckpointFormat);
}

// Small enough for the sum of many to be exact.
double digest_of(const TensorDict& tensors) {
  std::uint32_t digest = 0;
  for (const auto& [name, tensor] : tensors) {
    const Tensor dense = tensor.contiguous();
    const std::string_view bytes(static_cast<const char*>(dense.raw_data()), dense.numel() * size_of(dense.dtype()));
    digest = digest * 31 + static_cast<std::uint32_t>(std::hash<std::string_view>()(bytes));
  }
  return digest;
}

// Copy 0 may still be writing the file when the others come, and may write it again as soon as it has read it.
detail::StoredFile read_together(Replicas& replicas, const std::string& path) {
  const std::string occasion = "calls load_checkpoint";
  replicas.sum(occasion, std::vector<double>());
  detail::StoredFile file;
  std::exception_ptr error;
  try {
    file = read_checkpoint(path);
  } catch (const Error&) {
    error = std::current_exception();
  }
  const double own = error ? -1 : digest_of(file.tensors);
  const bool differs = replicas.sum(occasion, std::vector{own})[0] != own * replicas.count();
  const bool any_differs = replicas.sum(occasion, std::vector{differs ? 1.0 : 0.0})[0] != 0;
  if (error) std::rethrow_exception(error);
  if (any_differs) {
    fail<IOError>("load_checkpoint: the processes do not all find the same file at '", path,
                  "'\n  only the first writes it, so keep it on a disk that they share");
  }
  return file;
}

}  // namespace

void save_checkpoint(const std::string& path, const Layer& model, const optim::Optimizer& optimizer,
                     const TensorDict& extra) {
  TensorDict more;
  detail::add_under(kExtra, extra, more);
  detail::write_checkpoint(path, model, optimizer, more);
}

LoadedCheckpoint load_checkpoint(const std::string& path, Layer& model, optim::Optimizer optimizer,
                                 const LoadOptions& options) {
  Replicas* const replicas = replicas_of(model);
  const detail::StoredFile file = replicas != nullptr ? read_together(*replicas, path) : read_checkpoint(path);
  try {
    return {detail::under(kExtra, file.tensors), detail::restore_checkpoint(file, model, optimizer, options)};
  } catch (Error& error) {
    error.add_context(message("in load_checkpoint, from '", path, "'"));
    throw;
  }
}

}  // namespace reel::nn
