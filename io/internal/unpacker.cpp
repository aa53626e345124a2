#include <reel/io/internal/unpacker.h>

#include <algorithm>

namespace reel::io {
namespace {

constexpr std::string_view kGzipMagic = "\x1f\x8b";
constexpr int kGzipWindow = 16 + MAX_WBITS;
constexpr std::int64_t kBufferBytes = 1 << 17;
constexpr std::int64_t kLargestStep = 1 << 30;    // zlib counts in 32 bits
constexpr std::int64_t kBestDeflateRatio = 1032;  // 258 bytes from two bits
constexpr std::int64_t kUntriedBytes = 64 << 20;  // small enough to set aside on a header's word

}  // namespace

Unpacker::Unpacker(const InputFile& file) : file_(file), gzipped_(file.has_at(0, kGzipMagic)) {
  if (!gzipped_) return;
  packed_.resize(std::min(file.size(), kBufferBytes));
  if (const int status = inflateInit2(&stream_, kGzipWindow); status != Z_OK) file.reject("zlib: ", zError(status));
}

Unpacker::~Unpacker() {
  if (gzipped_) inflateEnd(&stream_);
}

std::int64_t Unpacker::read(void* destination, std::int64_t count) {
  if (gzipped_) {
    count = unpack(static_cast<Bytef*>(destination), count);
  } else {
    count = std::min(count, file_.size() - position_);
    file_.read_at(position_, destination, count);
  }
  position_ += count;
  return count;
}

bool Unpacker::may_hold(std::int64_t count) const {
  if (!gzipped_) return count <= file_.size() - position_;
  if (count / kBestDeflateRatio > file_.size()) return false;
  if (count <= kUntriedBytes) return true;

  Unpacker trial(file_);
  std::vector<char> scratch(kBufferBytes);
  while (trial.position_ - position_ < count) {
    if (trial.read(scratch.data(), kBufferBytes) == 0) return false;
  }
  return true;
}

std::int64_t Unpacker::unpack(Bytef* destination, std::int64_t count) {
  std::int64_t done = 0;
  while (done < count && !ended_) {
    if (stream_.avail_in == 0) refill();
    stream_.next_out = destination + done;
    stream_.avail_out = std::min(count - done, kLargestStep);
    const int status = inflate(&stream_, Z_NO_FLUSH);
    done = stream_.next_out - destination;
    if (status == Z_BUF_ERROR) file_.reject("its gzip stream is cut off");
    if (status == Z_DATA_ERROR) file_.reject("its gzip stream is damaged");
    if (status == Z_STREAM_END) {
      // As for gzip itself, a further stream continues the contents, and anything else is padding.
      ended_ = !file_.has_at(packed_position_ - stream_.avail_in, kGzipMagic);
      inflateReset(&stream_);
    } else if (status != Z_OK) {
      file_.reject("zlib: ", zError(status));
    }
  }
  return done;
}

void Unpacker::refill() {
  const std::int64_t count = std::min(kBufferBytes, file_.size() - packed_position_);
  file_.read_at(packed_position_, packed_.data(), count);
  packed_position_ += count;
  stream_.next_in = packed_.data();
  stream_.avail_in = count;
}

}  // namespace reel::io
