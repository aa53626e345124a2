#include <reel/nn/internal/log_file.h>

#include <fcntl.h>
#include <reel/core/internal/fail.h>
#include <reel/io/internal/atomic_file.h>

#include <tuple>
#include <utility>

namespace reel::nn::detail {

LogFile::LogFile(std::string path, std::string_view start) : path_(std::move(path)), size_(std::ssize(start)) {
  io::AtomicFile file(path_);
  file.write(start.data(), start.size());
  file.commit();
  descriptor_.reset(::open(path_.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  if (!descriptor_.is_open()) fail<IOError>("cannot write '", path_, "': ", io::system_reason());
}

void LogFile::append(std::string_view record) {
  for (std::string_view rest = record; !rest.empty();) {
    const ssize_t put = ::write(descriptor_.get(), rest.data(), rest.size());
    if (put < 0 && errno != EINTR) {
      const std::string reason = io::system_reason();
      std::ignore = ::ftruncate(descriptor_.get(), size_);
      fail<IOError>("cannot write '", path_, "': ", reason);
    }
    if (put > 0) rest.remove_prefix(put);
  }
  size_ += std::ssize(record);
}

}  // namespace reel::nn::detail
