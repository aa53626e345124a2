// Where data sets are kept.
#pragma once

#include <reel/io/internal/descriptor.h>

#include <string>

namespace reel::data {

/// REEL_DATA_DIR, or else reel/data in the user's cache. Empty if the environment names neither.
std::string default_data_folder();

/// Makes a folder, and keeps other threads and processes that ask for it waiting until the end of the scope.
/// It only saves repeated work: some file systems have no locks, so files must still be written atomically.
class FolderLock {
 public:
  explicit FolderLock(const std::string& folder);

 private:
  io::Descriptor descriptor_;
};

}  // namespace reel::data
