#pragma once

#include <reel/core/std_handles.h>
#include <reel/data/categories.h>
#include <reel/data/dataset.h>

#include <cstdint>
#include <string>

namespace reel::data {

/// Options of `load_picture` and ImageFolder.
struct PictureOptions {
  /// {height, width}, or one number for a square. The largest middle part of that shape is resized to it. If empty,
  /// pictures keep their own sizes.
  Ints size = {};
  int channels = 3;
};

/// A file as ImageFolder reads it: upright, in float32 [C, H, W] from 0 to 1.
Tensor load_picture(const std::string& path, const PictureOptions& options = {});

/// PNG and JPEG files in a folder for each class: `root/cat/1.jpg`, `root/dog/more/2.png`. They are listed at once and
/// in order, and read as they are asked for. A sample is a picture and its class's code.
class ImageFolder : public Dataset {
 public:
  explicit ImageFolder(const std::string& root, const PictureOptions& options = {});
  /// Give a test set the `classes` of the training set, so that the codes agree even if it lacks some.
  ImageFolder(const std::string& root, const Categories& classes, const PictureOptions& options);

  ImageFolder(const ImageFolder& other);
  ImageFolder& operator=(const ImageFolder& other);
  ~ImageFolder() override;

  std::int64_t size() const override;
  Sample get(std::int64_t index) const override;

  /// Unless they were given, the folders' names in the order of their bytes, as in torchvision.
  const Categories& classes() const;
  /// Each sample's code, as int64 [size].
  Tensor labels() const;
  /// A sample's file.
  const std::string& path(std::int64_t index) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace reel::data
