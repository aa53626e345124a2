// An entry is one line with the format's version and the binary's size and checksum, then the key, then the binary.
#include <reel/gpu/binary_cache.h>

#include <fcntl.h>
#include <reel/core/internal/environment.h>
#include <reel/core/internal/fail.h>
#include <reel/core/internal/log.h>
#include <unistd.h>
#include <zlib.h>

#include <cstdio>
#include <filesystem>
#include <fstream>

namespace reel::gpu {
namespace {

constexpr std::streamoff kLargestEntry = 256 << 20;

std::string path_of(const std::string& folder, const std::string& key) {
  return message(folder, "/", std::hash<std::string>()(key), ".bin");
}

std::string entry_of(const std::string& key, std::string_view binary) {
  const uLong checksum = crc32_z(0, reinterpret_cast<const Bytef*>(binary.data()), binary.size());
  return message("reel-kernel 1 ", binary.size(), " ", checksum, "\n", key, binary);
}

}  // namespace

std::string binary_cache_folder() {
  const std::string folder = cache_folder("REEL_KERNEL_CACHE", "kernels");
  return folder == "off" ? "" : folder;
}

std::optional<std::string> find_binary(const std::string& folder, const std::string& key) {
  if (folder.empty()) return std::nullopt;
  const std::string path = path_of(folder, key);
  // The size comes from the open file, since another process may replace the entry at any moment.
  std::ifstream file(path, std::ios::binary | std::ios::ate);
  const std::streamoff size = file.tellg();
  if (size < 0 || size > kLargestEntry) return std::nullopt;
  std::string entry(size, '\0');
  file.seekg(0).read(entry.data(), size);
  std::string binary = entry.substr(std::min(entry.find('\n') + 1 + key.size(), entry.size()));
  if (entry == entry_of(key, binary)) return binary;
  logging::debug(message("ignoring the damaged kernel '", path, "'"));
  return std::nullopt;
}

void store_binary(const std::string& folder, const std::string& key, const std::string& binary) {
  if (folder.empty()) return;
  std::error_code ignored;
  std::filesystem::create_directories(folder, ignored);
  const std::string path = path_of(folder, key);
  const std::string entry = entry_of(key, binary);
  std::string temporary = path + ".XXXXXX";
  if (const int file = ::mkostemp(temporary.data(), O_CLOEXEC); file >= 0) {
    const bool written = ::write(file, entry.data(), entry.size()) == std::ssize(entry);
    if (::close(file) == 0 && written && std::rename(temporary.c_str(), path.c_str()) == 0) return;
    ::unlink(temporary.c_str());
  }
  logging::info(message("cannot keep a compiled kernel in '", folder, "'; REEL_KERNEL_CACHE chooses the folder"));
}

}  // namespace reel::gpu
