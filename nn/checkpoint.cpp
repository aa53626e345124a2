#include <reel/nn/checkpoint.h>

#include <reel/core/internal/fail.h>
#include <reel/nn/internal/checkpoint_file.h>

namespace reel::nn {
namespace {

constexpr const char* kExtra = ".extra.";

}  // namespace

void save_checkpoint(const std::string& path, const Layer& model, const optim::Optimizer& optimizer,
                     const TensorDict& extra) {
  TensorDict more;
  detail::add_under(kExtra, extra, more);
  detail::write_checkpoint(path, model, optimizer, more);
}

LoadedCheckpoint load_checkpoint(const std::string& path, Layer& model, optim::Optimizer optimizer,
                                 const LoadOptions& options) {
  const detail::StoredFile file = detail::read_stored("load_checkpoint", path, &detail::kCheckpointFormat);
  try {
    return {detail::under(kExtra, file.tensors), detail::restore_checkpoint(file, model, optimizer, options)};
  } catch (Error& error) {
    error.add_context(message("in load_checkpoint, from '", path, "'"));
    throw;
  }
}

}  // namespace reel::nn
