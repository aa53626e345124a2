#include <reel/io/internal/unpacker.h>

#include <fcntl.h>
#include <zlib.h>

#include <algorithm>
#include <vector>

namespace reel::io {
namespace {

constexpr std::int64_t kBufferBytes = 1 << 17;
constexpr std::int64_t kLargestRead = 1 << 30;    // zlib counts in int
constexpr std::int64_t kBestDeflateRatio = 1032;  // 258 bytes from two bits
constexpr std::int64_t kUntriedBytes = 64 << 20;  // small enough to set aside on a header's word

}  // namespace

Unpacker::Unpacker(const InputFile& file) : file_(file) {
  if (!file.starts_with("\x1f\x8b")) return;
  Descriptor copy(::fcntl(file.descriptor(), F_DUPFD_CLOEXEC, 0));
  if (!copy.is_open() || ::lseek(copy.get(), 0, SEEK_SET) != 0) file.reject(system_reason());
  gzip_ = gzdopen(copy.get(), "rb");
  if (gzip_ == nullptr) file.reject(system_reason());
  copy.release();
  gzbuffer(gzip_, kBufferBytes);
}

Unpacker::~Unpacker() {
  if (gzip_ != nullptr) gzclose(gzip_);
}

std::int64_t Unpacker::read(void* destination, std::int64_t count) {
  std::int64_t done = 0;
  if (gzip_ == nullptr) {
    done = std::min(count, file_.size() - position_);
    file_.read_at(position_, destination, done);
  }
  while (gzip_ != nullptr && done < count) {
    const int got = gzread(gzip_, static_cast<char*>(destination) + done, std::min(count - done, kLargestRead));
    int status = Z_OK;
    gzerror(gzip_, &status);
    if (status == Z_ERRNO || status == Z_MEM_ERROR) file_.reject(system_reason());
    if (status == Z_BUF_ERROR) file_.reject("its gzip stream is cut off");
    if (status != Z_OK) file_.reject("its gzip stream is damaged");
    if (got <= 0) break;
    done += got;
  }
  position_ += done;
  return done;
}

bool Unpacker::may_hold(std::int64_t count) {
  if (gzip_ == nullptr) return count <= file_.size() - position_;
  if (count / kBestDeflateRatio > file_.size()) return false;
  if (count <= kUntriedBytes) return true;

  const std::int64_t start = position_;
  std::vector<char> scratch(kBufferBytes);
  while (position_ - start < count && read(scratch.data(), kBufferBytes) > 0) {
  }
  const bool holds = position_ - start >= count;
  if (gzseek(gzip_, start, SEEK_SET) != start) file_.reject(system_reason());
  position_ = start;
  return holds;
}

}  // namespace reel::io
