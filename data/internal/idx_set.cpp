#include <reel/data/internal/idx_set.h>

#include <reel/core/internal/fail.h>
#include <reel/core/internal/log.h>
#include <reel/data/internal/cache.h>
#include <reel/data/internal/download.h>
#include <reel/data/internal/sha256.h>
#include <reel/io/idx.h>
#include <reel/io/internal/atomic_file.h>

#include <algorithm>
#include <filesystem>

namespace reel::data {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kFiles = kIdxSetFiles.size();
constexpr std::int64_t kMaxPublishedBytes = 64 << 20;  // the largest file has 47 MB unpacked
constexpr std::int64_t kSide = 28;
constexpr std::int64_t kClasses = 10;

// From worst to best. An `unknown` file is sound IDX that belongs to neither set.
enum class Verdict : std::uint8_t { missing, damaged, twin, unknown, published };

struct Finding {
  Verdict verdict = Verdict::missing;
  std::string path = {};
  std::string complaint = {};
  Tensor contents = {};
};

// The digest of the unpacked file that these bytes came from, whose header follows from their shape.
std::string digest_of(const Tensor& contents) {
  if (contents.dtype() != uint8 || contents.numel() == 0) return "";
  std::string header = {0, 0, 0x08, static_cast<char>(contents.ndim())};
  for (const std::int64_t size : contents.shape()) {
    for (const int shift : {24, 16, 8, 0}) header += static_cast<char>(size >> shift);
  }
  Sha256 digest;
  digest.add(header.data(), header.size());
  digest.add(contents.raw_data(), contents.numel());
  return digest.finish();
}

// Archives and tools differ in the sign before "idx", in gzip, and in whether a file gets a folder of its own name.
std::vector<fs::path> spellings(const std::string& name) {
  std::string dotted = name;
  dotted[name.rfind("-idx")] = '.';
  std::vector<fs::path> paths;
  for (const std::string& folder : {std::string(), name, dotted}) {
    for (const std::string& file : {name + ".gz", name, dotted + ".gz", dotted}) {
      paths.push_back(fs::path(folder) / file);
    }
  }
  return paths;
}

Samples to_samples(const Finding& images, const Finding& labels) {
  const Tensor& pixels = images.contents;
  if (pixels.dtype() != uint8 || pixels.ndim() != 3 || pixels.size(1) != kSide || pixels.size(2) != kSide) {
    fail<IOError>("'", images.path, "' holds ", pixels.dtype(), " ", pixels.shape(), ", not uint8 images [N, 28, 28]");
  }
  const Tensor& classes = labels.contents;
  if (classes.dtype() != uint8 || classes.shape() != Shape{pixels.size(0)}) {
    fail<IOError>("'", labels.path, "' holds ", classes.dtype(), " ", classes.shape(),
                  ", not one uint8 label for each of ", pixels.size(0), " images");
  }
  for (const std::uint8_t label : classes.to_vector<std::uint8_t>()) {
    if (label >= kClasses) fail<IOError>("'", labels.path, "' holds the label ", label, ", but classes go from 0 to 9");
  }
  const Tensor x = pixels.unsqueeze(1).to(float32);
  x /= 255;
  return {.x = x, .y = classes.to(int64)};
}

class Loader {
 public:
  Loader(const IdxSet& set, const IdxSet& twin, const std::string& folder)
      : set_(set), twin_(twin), folder_given_(!folder.empty()), root_(folder_given_ ? folder : default_data_folder()) {}

  Split load() {
    for (std::size_t i = 0; i < kFiles; ++i) found_[i] = search(i);
    // Only a folder that the caller names may hold data of the caller's own.
    if (const Finding* wrong = first(Verdict::twin); folder_given_ && wrong != nullptr) give_up(wrong->complaint);
    const Finding* own = folder_given_ ? first(Verdict::unknown) : nullptr;
    if (own != nullptr) {
      require_whole_set();
    } else if (first_lacking() < kFiles) {
      fetch_lacking();
    }
    Split split = {.train = to_samples(found_[0], found_[1]), .test = to_samples(found_[2], found_[3])};
    if (own != nullptr) logging::warn(own->complaint + "; using it as it is");
    return split;
  }

 private:
  template <class... Parts>
  [[noreturn]] void give_up(const Parts&... reason) const {
    fail<IOError>("cannot load ", set_.title, ": ", reason...);
  }

  const Finding* first(Verdict verdict) const {
    const auto* at = std::ranges::find(found_, verdict, &Finding::verdict);
    return at != found_.end() ? at : nullptr;
  }

  std::size_t first_lacking() const {
    std::size_t i = 0;
    while (i < kFiles && found_[i].verdict == Verdict::published) ++i;
    return i;
  }

  std::string why_lacking(std::size_t i) const {
    if (found_[i].verdict != Verdict::missing) return found_[i].complaint;
    if (root_.empty()) return "no folder was given, and neither REEL_DATA_DIR nor HOME is set";
    return message("found no ", kIdxSetFiles[i], " in '", root_.string(), "'");
  }

  std::vector<fs::path> places() const {
    std::vector<fs::path> folders;
    if (!root_.empty()) {
      for (const std::string& name : set_.folders) folders.insert(folders.end(), {root_ / name, root_ / name / "raw"});
      folders.insert(folders.end(), {root_, root_ / "raw"});
    }
    if (!folder_given_ && !set_.system_folder.empty()) folders.emplace_back(set_.system_folder);
    return folders;
  }

  Finding examine(const std::string& path, std::size_t i, const io::IdxOptions& limits = {}) const {
    if (std::error_code ignored; !fs::is_regular_file(path, ignored)) return {};
    Tensor contents;
    try {
      contents = io::load_idx(path, limits);
    } catch (const IOError& error) {
      return {.verdict = Verdict::damaged, .path = path, .complaint = error.what()};
    }
    const std::string digest = digest_of(contents);
    if (digest == set_.digests[i]) return {.verdict = Verdict::published, .path = path, .contents = contents};
    if (digest == twin_.digests[i]) {
      return {.verdict = Verdict::twin, .path = path, .complaint = message("'", path, "' belongs to ", twin_.title)};
    }
    const std::string complaint = message("'", path, "' differs from the published ", set_.title, " file");
    return {.verdict = Verdict::unknown, .path = path, .complaint = complaint, .contents = contents};
  }

  Finding search(std::size_t i) const {
    Finding best;
    for (const fs::path& place : places()) {
      for (const fs::path& spelling : spellings(kIdxSetFiles[i])) {
        Finding finding = examine(place / spelling, i);
        if (finding.verdict == Verdict::published) return finding;
        if (finding.verdict > best.verdict) best = std::move(finding);
      }
    }
    return best;
  }

  // A download cannot complete someone's own data, as its labels would not belong to their images.
  void require_whole_set() const {
    for (std::size_t i = 0; i < kFiles; ++i) {
      if (!found_[i].contents.defined()) give_up(why_lacking(i));
    }
  }

  void fetch_lacking() {
    const std::string reason = why_lacking(first_lacking());
    if (root_.empty()) give_up(reason);
    if (const std::string obstacle = download_obstacle(); !obstacle.empty()) give_up(reason, "\n  ", obstacle);
    try {
      const fs::path folder = root_ / set_.folders.front();
      const FolderLock lock(folder);
      std::vector<std::string> sources = download_sources(set_.folders.front(), set_.sources);
      bool announced = false;
      for (std::size_t i = 0; i < kFiles; ++i) {
        if (found_[i].verdict == Verdict::published) continue;
        // Look again: another process may have fetched the file while this one waited.
        const std::string target = folder / message(kIdxSetFiles[i], ".gz");
        found_[i] = examine(target, i);
        if (found_[i].verdict == Verdict::published) continue;
        if (found_[i].verdict > Verdict::damaged)
          fail<IOError>("a download would replace '", target, "'; move it away");
        if (!std::exchange(announced, true)) logging::warn(message(reason, "; downloading ", set_.title));
        found_[i] = fetch(i, target, sources);
      }
    } catch (const IOError& error) {
      give_up(reason, "\n  ", error.what());
    }
  }

  // A source that fails is dropped, so that its time-out is paid once and not for each file.
  Finding fetch(std::size_t i, const std::string& target, std::vector<std::string>& sources) const {
    std::string failures;
    for (; !sources.empty(); sources.erase(sources.begin())) {
      const std::string url = message(sources.front(), "/", kIdxSetFiles[i], ".gz");
      if (!failures.empty()) failures += "\n  ";
      std::string body;
      try {
        body = download(url, {.max_bytes = kMaxPublishedBytes});
      } catch (const IOError& error) {
        failures += error.what();
        continue;
      }
      io::AtomicFile file(target);
      file.write(body.data(), body.size());
      Finding finding = examine(file.temporary_path(), i, {.max_bytes = kMaxPublishedBytes});
      if (finding.verdict == Verdict::published) {
        file.commit();
        finding.path = target;
        return finding;
      }
      failures += message(without_password(url), " does not have the published file's SHA-256 digest");
    }
    fail<IOError>(failures);
  }

  const IdxSet& set_;
  const IdxSet& twin_;
  bool folder_given_;
  fs::path root_;
  std::array<Finding, kFiles> found_;
};

}  // namespace

Split load_idx_set(const IdxSet& set, const IdxSet& twin, const std::string& folder) {
  return Loader(set, twin, folder).load();
}

}  // namespace reel::data
