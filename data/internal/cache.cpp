#include <reel/data/internal/cache.h>

#include <fcntl.h>
#include <reel/core/internal/environment.h>
#include <reel/core/internal/fail.h>
#include <reel/core/internal/log.h>
#include <sys/file.h>

#include <filesystem>

namespace reel::data {

std::string default_data_folder() { return cache_folder("REEL_DATA_DIR", "data"); }

FolderLock::FolderLock(const std::string& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) fail<IOError>("cannot make the folder '", folder, "': ", error.message());
  descriptor_.reset(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (::flock(descriptor_.get(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) return;
  logging::warn(message("waiting for another download into '", folder, "'"));
  while (::flock(descriptor_.get(), LOCK_EX) != 0 && errno == EINTR) {
  }
}

}  // namespace reel::data
