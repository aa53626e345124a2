// The text that the language models train on.
#pragma once

#include <reel/core/tensor.h>

#include <cstdint>
#include <string>
#include <vector>

namespace example {

/// A text as the ids of its characters, in windows that are drawn at random.
class Corpus {
 public:
  struct Batch {
    reel::Tensor ids;   ///< [batch, length]
    reel::Tensor next;  ///< The character after each.
  };

  /// Reads a file, or without a path Shakespeare. A short text gets smaller batches than those asked for.
  Corpus(const std::string& path, std::int64_t batch, std::int64_t length, reel::Device device);

  std::int64_t alphabet_size() const { return static_cast<std::int64_t>(alphabet_.size()); }
  /// How many batches hold as many characters as the text.
  std::int64_t batches() const { return ids_.size(0) / (batch_ * length_); }
  Batch draw() const;

  /// The text's first character, as [1, 1], for a sample to go on from.
  reel::Tensor start() const { return ids_.narrow(0, 0, 1).unsqueeze(0); }
  std::string spell(const reel::Tensor& ids) const;

 private:
  std::vector<std::string> alphabet_;
  reel::Tensor ids_;
  std::int64_t batch_;
  std::int64_t length_;
};

}  // namespace example
