// What weights files, saved models and checkpoints share. All three are safetensors files with the model's tensors
// under their plain names.
#pragma once

#include <reel/io/safetensors.h>
#include <reel/nn/layer.h>

#include <string>

namespace reel::nn::detail {

/// A kind of file, known by the key under which its metadata has its format's version.
struct Format {
  const char* key;
  const char* version;
  const char* what;
};

inline constexpr Format kWeightsFormat{"reel.weights_version", "1", "weights file"};
inline constexpr Format kModelFormat{"reel.model_version", "1", "saved model"};
inline constexpr Format kCheckpointFormat{"reel.checkpoint_version", "1", "checkpoint"};

struct StoredFile {
  TensorDict tensors;
  io::Metadata metadata;
};

/// Reads a file. It is an IOError if it has a version that this reel does not know, or is not of the `required` kind.
StoredFile read_stored(const char* who, const std::string& path, const Format* required = nullptr);

/// The model's state dict, with an entry such as ".layers.head.unbuilt" for each layer that has no tensors yet.
TensorDict weights_of(const Layer& model);
/// That part of a file's tensors. The names of all others start with a dot, as no layer's can.
TensorDict weights_in(const TensorDict& tensors);
/// The tensors whose names start with `prefix`, without it.
TensorDict under(const std::string& prefix, const TensorDict& tensors);
void add_under(const std::string& prefix, const TensorDict& tensors, TensorDict& whole);

/// Stored weights that have been checked against a model, and are ready to be copied into it.
class PendingWeights {
 public:
  /// Builds unbuilt layers to fit. Unless `apply` follows, they go back to being unbuilt.
  PendingWeights(Layer& model, const TensorDict& stored, const LoadOptions& options);
  PendingWeights(const PendingWeights&) = delete;
  PendingWeights& operator=(const PendingWeights&) = delete;
  ~PendingWeights();

  const LoadReport& report() const { return report_; }
  void apply();

 private:
  Layer& model_;
  std::unique_ptr<Run> run_;
  std::vector<std::pair<Tensor, Tensor>> copies_;  // the model's tensor, and its new values
  LoadReport report_;
};

}  // namespace reel::nn::detail
