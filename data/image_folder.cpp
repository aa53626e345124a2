#include <reel/data/image_folder.h>

#include <reel/core/internal/log.h>
#include <reel/core/ops/arithmetic.h>
#include <reel/core/ops/creation.h>
#include <reel/data/transforms.h>
#include <reel/io/image.h>
#include <reel/io/internal/csv_cell.h>
#include <reel/io/internal/input_file.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <set>

namespace reel::data {
namespace {

namespace fs = std::filesystem;

void check_options(const PictureOptions& options) {
  const Ints& size = options.size;
  if (size.size() > 2 || (!size.empty() && (size[0] < 1 || size[-1] < 1)) || options.channels < 1 ||
      options.channels > 4) {
    fail<ValueError>("pictures need one or two positive sizes and 1 to 4 channels, not ", size, " and ",
                     options.channels);
  }
}

// In order, and without what file managers and archivers leave behind.
std::vector<fs::path> entries_of(const fs::path& folder) {
  std::vector<fs::path> entries;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with('.') && name != "__MACOSX" && name != "Thumbs.db" && name != "desktop.ini")
      entries.push_back(entry);
  }
  std::ranges::sort(entries);
  return entries;
}

bool is_picture(const fs::path& file) {
  const std::string ending = file.extension();
  return std::ranges::any_of(std::array{".png", ".jpg", ".jpeg", ".jpe", ".jfif"},
                             [&](const char* known) { return io::equal_ignoring_case(ending, known); });
}

struct Listing {
  std::vector<std::string> pictures;
  std::vector<std::string> others;

  // `seen` keeps a link that points back up from going round for ever.
  void add(const fs::path& folder, std::set<fs::path>& seen) {
    if (!seen.insert(fs::canonical(folder)).second) return;
    for (const fs::path& entry : entries_of(folder)) {
      if (fs::is_directory(entry)) {
        add(entry, seen);
      } else {
        (is_picture(entry) ? pictures : others).push_back(entry);
      }
    }
  }
};

}  // namespace

Tensor load_picture(const std::string& path, const PictureOptions& options) {
  check_options(options);
  Tensor picture = io::load_image(path, {.channels = options.channels, .dtype = float32});
  if (options.size.empty()) return picture;
  const std::int64_t height = options.size[0];
  const std::int64_t width = options.size[-1];
  const Ints middle = {std::clamp<std::int64_t>(picture.size(2) * height / width, 1, picture.size(1)),
                       std::clamp<std::int64_t>(picture.size(1) * width / height, 1, picture.size(2))};
  return clamp(resize(center_crop(picture, middle), {height, width}), 0, 1);
}

struct ImageFolder::State {
  PictureOptions options;
  Categories classes;
  std::vector<std::string> paths;
  std::vector<std::int64_t> labels;
};

ImageFolder::ImageFolder(const std::string& root, const PictureOptions& options)
    : ImageFolder(root, Categories(), options) {}

ImageFolder::ImageFolder(const std::string& root, const Categories& classes, const PictureOptions& options) {
  check_options(options);
  Listing listing;
  std::vector<std::string> names;
  std::vector<std::int64_t> labels;
  try {
    for (const fs::path& entry : entries_of(root)) {
      if (!fs::is_directory(entry)) {
        if (is_picture(entry)) listing.others.push_back(entry);
        continue;
      }
      std::set<fs::path> seen = {fs::canonical(root)};
      listing.add(entry, seen);
      if (listing.pictures.size() == labels.size()) {
        listing.others.push_back(entry);
        continue;
      }
      const std::string name = entry.filename();
      const std::int64_t code = classes.size() > 0 ? classes.find(name) : std::ssize(names);
      if (code < 0)
        fail<ValueError>("ImageFolder: '", entry.string(), "' is none of the ", classes.size(), " classes given");
      names.push_back(name);
      labels.resize(listing.pictures.size(), code);
    }
  } catch (const fs::filesystem_error& error) {
    fail<IOError>("cannot read '", error.path1().empty() ? root : error.path1().string(),
                  "': ", error.code().message());
  }
  if (labels.empty()) {
    fail<IOError>("cannot read '", root, "': it must have a folder for each class, with PNG or JPEG files in it");
  }
  if (!listing.others.empty()) {
    logging::warn(message("ImageFolder leaves out what is no PNG or JPEG in a class's folder: '", listing.others[0],
                          "'", listing.others.size() > 1 ? message(" and ", listing.others.size() - 1, " more") : ""));
  }
  state_ = std::make_shared<const State>(
      State{options, classes.size() > 0 ? classes : Categories(names), std::move(listing.pictures), std::move(labels)});
}

ImageFolder::ImageFolder(const ImageFolder& other) = default;
ImageFolder& ImageFolder::operator=(const ImageFolder& other) = default;
ImageFolder::~ImageFolder() = default;

std::int64_t ImageFolder::size() const { return std::ssize(state_->paths); }
const Categories& ImageFolder::classes() const { return state_->classes; }
Tensor ImageFolder::labels() const { return tensor(state_->labels); }

const std::string& ImageFolder::path(std::int64_t index) const {
  if (index < 0 || index >= size()) fail<IndexError>("ImageFolder: there is no sample ", index, " among ", size());
  return state_->paths[index];
}

Sample ImageFolder::get(std::int64_t index) const {
  return {load_picture(path(index), state_->options), tensor(state_->labels[index])};
}

}  // namespace reel::data
