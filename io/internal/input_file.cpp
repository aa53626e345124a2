#include <reel/io/internal/input_file.h>

#include <fcntl.h>
#include <reel/io/internal/bulk.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>

namespace reel::io {

InputFile::InputFile(std::string path) : path_(std::move(path)) {
  if (path_.find('\0') != std::string::npos) fail<IOError>("cannot read ", excerpt(path_), ": the name has a NUL");
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  descriptor_.reset(::open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status = {};
  if (!descriptor_.is_open() || ::fstat(descriptor_.get(), &status) != 0) reject(system_reason());
  if (!S_ISREG(status.st_mode)) reject(S_ISDIR(status.st_mode) ? "it is a folder" : "it is not a regular file");
  size_ = status.st_size;
}

void InputFile::read_at(std::int64_t offset, void* destination, std::int64_t count) const {
  constexpr std::int64_t kLargestRead = 1 << 30;
  for (std::int64_t done = 0; done < count;) {
    const ssize_t got = ::pread(descriptor_.get(), static_cast<char*>(destination) + done,
                                std::min(count - done, kLargestRead), offset + done);
    if (got == 0) reject("it is cut off at byte ", offset + done);
    if (got < 0 && errno != EINTR) reject(system_reason());
    if (got > 0) done += got;
  }
}

bool InputFile::has_at(std::int64_t offset, std::string_view magic) const {
  if (size_ - offset < std::ssize(magic)) return false;
  std::string found(magic.size(), '\0');
  read_at(offset, found.data(), std::ssize(found));
  return found == magic;
}

std::string InputFile::read_all() const {
  std::string bytes;
  try {
    bytes.reserve(size_);
  } catch (const std::bad_alloc&) {
    reject_size();
  }
  prefer_huge_pages(bytes.data(), size_);
  bytes.resize(size_);
  read_at(0, bytes.data(), size_);
  return bytes;
}

void InputFile::reject_size() const {
  fail<MemoryError>("cannot read '", path_, "': its ", size_, " bytes do not fit in memory");
}

std::shared_ptr<char> InputFile::map() const {
  // Without MAP_NORESERVE, a file larger than memory would be refused.
  void* start = ::mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, descriptor_.get(), 0);
  if (start == MAP_FAILED) return nullptr;
  return {static_cast<char*>(start), [size = size_](char* mapped) { ::munmap(mapped, size); }};
}

std::string excerpt(std::string_view text) {
  constexpr std::size_t kLongest = 120;
  std::size_t length = std::min(text.size(), kLongest);
  while (length > 0 && length < text.size() && (text[length] & 0xC0) == 0x80) --length;  // keep UTF-8 whole
  std::string shown(text.substr(0, length));
  std::ranges::replace_if(shown, [](unsigned char byte) { return byte < 0x20 || byte == 0x7F; }, '?');
  return message("'", shown, length < text.size() ? "...'" : "'");
}

}  // namespace reel::io
