// Finding, checking and fetching the data sets that come as MNIST's four IDX files.
#pragma once

#include <reel/data/samples.h>

#include <array>
#include <string>
#include <vector>

namespace reel::data {

inline constexpr std::array<const char*, 4> kIdxSetFiles = {"train-images-idx3-ubyte", "train-labels-idx1-ubyte",
                                                            "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte"};

struct IdxSet {
  std::string title;
  /// What its folder may be called. Downloads go to the first.
  std::vector<std::string> folders;
  /// Where a system package puts it, if one does.
  std::string system_folder;
  /// Addresses of folders that hold the gzipped files, in the order to try them.
  std::vector<std::string> sources;
  /// The SHA-256 of each of kIdxSetFiles, unpacked.
  std::array<std::string, kIdxSetFiles.size()> digests;
};

/// Loads `set` as `mnist` describes. `twin` is another set with the same file names, which must not pass for it.
Split load_idx_set(const IdxSet& set, const IdxSet& twin, const std::string& folder);

}  // namespace reel::data
