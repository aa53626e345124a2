#include <reel/data/tiny_shakespeare.h>

#include <reel/core/internal/fail.h>
#include <reel/core/internal/log.h>
#include <reel/data/internal/cache.h>
#include <reel/data/internal/download.h>
#include <reel/data/internal/sha256.h>
#include <reel/io/internal/atomic_file.h>
#include <reel/io/internal/input_file.h>

#include <unistd.h>

namespace reel::data {
namespace {

constexpr const char* kSource = "https://raw.githubusercontent.com/karpathy/char-rnn/master/data/tinyshakespeare";
constexpr const char* kDigest = "86c4e6aa9db7c042ec79f339dcb96d42b0075e16b8fc2e86bf0ca57e2dc565ed";

std::string read_text(const std::string& path) {
  const io::InputFile file(path);
  std::string text(file.size(), '\0');
  file.read_at(0, text.data(), file.size());
  return text;
}

std::string download_text() {
  std::string failures;
  for (const std::string& source : download_sources("tinyshakespeare", {kSource})) {
    const std::string url = source + "/input.txt";
    if (!failures.empty()) failures += "\n  ";
    try {
      std::string text = download(url, {.max_bytes = 2 << 20});
      Sha256 digest;
      digest.add(text.data(), text.size());
      if (digest.finish() == kDigest) return text;
      failures += message(without_password(url), " does not have the published file's SHA-256 digest");
    } catch (const IOError& error) {
      failures += error.what();
    }
  }
  fail<IOError>(failures);
}

}  // namespace

std::string tiny_shakespeare(const std::string& folder) {
  const std::string root = folder.empty() ? default_data_folder() : folder;
  if (root.empty()) fail<IOError>("tiny_shakespeare: there is no folder for data; give one, or set REEL_DATA_DIR");
  const std::string path = root + "/tinyshakespeare.txt";
  if (access(path.c_str(), F_OK) == 0) return read_text(path);
  try {
    if (const std::string obstacle = download_obstacle(); !obstacle.empty()) fail<IOError>(obstacle);
    const FolderLock lock(root);
    if (access(path.c_str(), F_OK) == 0) return read_text(path);  // another process has fetched it meanwhile
    logging::warn(message("there is no '", path, "'; downloading it"));
    std::string text = download_text();
    io::AtomicFile file(path);
    file.write(text.data(), text.size());
    file.commit();
    return text;
  } catch (const IOError& error) {
    fail<IOError>("tiny_shakespeare: there is no '", path, "'\n  ", error.what());
  }
}

}  // namespace reel::data
