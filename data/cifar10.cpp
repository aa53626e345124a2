#include <reel/data/cifar10.h>

#include <reel/core/ops/creation.h>
#include <reel/core/ops/joining.h>
#include <reel/data/internal/cache.h>
#include <reel/io/internal/input_file.h>

#include <filesystem>

namespace reel::data {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t kRecordBytes = 1 + (3 * 32 * 32);  // a label, then the red, green and blue planes

Samples joined(const fs::path& folder, std::initializer_list<const char*> names) {
  std::vector<Tensor> x;
  std::vector<Tensor> y;
  for (const char* name : names) {
    const Samples batch = load_cifar10_batch(folder / name);
    x.push_back(batch.x);
    y.push_back(batch.y);
  }
  const Tensor pictures = cat(x).to(float32);
  pictures /= 255;
  return {pictures, cat(y)};
}

}  // namespace

Samples load_cifar10_batch(const std::string& path) {
  const io::InputFile file(path);
  if (file.size() == 0 || file.size() % kRecordBytes != 0) {
    file.reject("it is cut off, or not CIFAR-10's binary version: its ", file.size(), " bytes are no whole records of ",
                kRecordBytes);
  }
  const std::int64_t count = file.size() / kRecordBytes;
  const Tensor records = empty({count, kRecordBytes}, {.dtype = uint8});
  file.read_at(0, records.raw_data(), file.size());
  const Tensor labels = records.select(1, 0).to(int64);
  for (const std::int64_t label : labels.to_vector<std::int64_t>()) {
    if (label > 9) file.reject("it has the label ", label, ", and CIFAR-10's run from 0 to 9");
  }
  return {records.narrow(1, 1, kRecordBytes - 1).contiguous().reshape({count, 3, 32, 32}), labels};
}

Split cifar10(const std::string& folder) {
  const fs::path base = folder.empty() ? default_data_folder() : folder;
  for (const fs::path& place : {base, base / "cifar-10-batches-bin"}) {
    if (std::error_code unreadable; !fs::exists(place / "test_batch.bin", unreadable)) continue;
    return {joined(place, {"data_batch_1.bin", "data_batch_2.bin", "data_batch_3.bin", "data_batch_4.bin",
                           "data_batch_5.bin"}),
            joined(place, {"test_batch.bin"})};
  }
  fail<IOError>("cannot find CIFAR-10's test_batch.bin in '", base.string(),
                "'; unpack cifar-10-binary.tar.gz there, "
                "from https://www.cs.toronto.edu/~kriz/cifar.html");
}

Categories cifar10_classes() {
  return Categories({"airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"});
}

}  // namespace reel::data
