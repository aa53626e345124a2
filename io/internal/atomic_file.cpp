#include <reel/io/internal/atomic_file.h>

#include <fcntl.h>
#include <reel/core/internal/fail.h>
#include <reel/io/internal/input_file.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <filesystem>

namespace reel::io {
namespace {

namespace fs = std::filesystem;

// Unlike fs::canonical, this also follows a link to a file that does not exist yet.
fs::path follow_links(fs::path path) {
  constexpr int kMostLinks = 40;
  for (int i = 0; i < kMostLinks; ++i) {
    std::error_code not_a_link;
    const fs::path next = fs::read_symlink(path, not_a_link);
    if (not_a_link) break;
    path = path.parent_path() / next;
  }
  return path;
}

fs::path folder_of(const fs::path& file) { return file.has_parent_path() ? file.parent_path() : "."; }

}  // namespace

AtomicFile::AtomicFile(std::string path) : path_(std::move(path)) {
  if (path_.find('\0') != std::string::npos) fail<IOError>("cannot write ", excerpt(path_), ": the name has a NUL");
  if (path_.empty()) give_up("the name is empty");

  // A rename would replace what a plain write respects: a device, a pipe, a read-only file.
  struct stat earlier = {};
  const bool replaces = ::stat(path_.c_str(), &earlier) == 0;
  if (replaces) {
    if (!S_ISREG(earlier.st_mode)) give_up(S_ISDIR(earlier.st_mode) ? "it is a folder" : "it is not a regular file");
    if (::access(path_.c_str(), W_OK) != 0) give_up(system_reason());
  } else if (errno != ENOENT) {
    give_up(system_reason());
  }

  target_ = follow_links(path_);
  const fs::path folder = folder_of(target_);
  const mode_t mode = replaces ? earlier.st_mode & 0777 : 0666;
  static std::atomic<unsigned> serial = 0;
  do {
    temporary_ = folder / message(".reel-", ::getpid(), "-", serial++, ".tmp");
    descriptor_.reset(::open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
  } while (!descriptor_.is_open() && (errno == EEXIST || errno == EINTR));
  if (!descriptor_.is_open()) give_up(errno == ENOENT ? "its folder does not exist" : system_reason());
  if (replaces) ::fchmod(descriptor_.get(), mode);  // undoes the umask, where the file system has modes
}

AtomicFile::~AtomicFile() {
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

void AtomicFile::write(const void* bytes, std::size_t count) {
  constexpr std::size_t kLargestWrite = 1 << 30;
  for (std::size_t done = 0; done < count;) {
    const ssize_t put =
        ::write(descriptor_.get(), static_cast<const char*>(bytes) + done, std::min(count - done, kLargestWrite));
    if (put < 0 && errno != EINTR) give_up(system_reason());
    if (put > 0) done += put;
  }
}

void AtomicFile::reopen() {
  struct stat earlier = {};
  if (::fstat(descriptor_.get(), &earlier) != 0) give_up(system_reason());
  descriptor_.reset(::open(temporary_.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  if (!descriptor_.is_open()) give_up(system_reason());
  ::fchmod(descriptor_.get(), earlier.st_mode & 0777);
}

void AtomicFile::commit() {
  while (::fsync(descriptor_.get()) != 0 && errno != EINVAL) {  // EINVAL: this file system cannot sync
    if (errno != EINTR) give_up(system_reason());
  }
  if (::close(descriptor_.release()) != 0 && errno != EINTR) give_up(system_reason());
  if (std::rename(temporary_.c_str(), target_.c_str()) != 0) give_up(system_reason());
  temporary_.clear();

  // The new name survives a power cut only once its folder is synced. The file is in place whether or not that works.
  const Descriptor folder(::open(folder_of(target_).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (folder.is_open()) ::fsync(folder.get());
}

void AtomicFile::give_up(const std::string& reason) const { fail<IOError>("cannot write '", path_, "': ", reason); }

}  // namespace reel::io
