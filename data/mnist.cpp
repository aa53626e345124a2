#include <reel/data/mnist.h>

#include <reel/data/internal/idx_set.h>

namespace reel::data {
namespace {

IdxSet digits() {
  return {
      .title = "MNIST",
      .folders = {"mnist", "MNIST"},
      .system_folder = "",
      .sources = {"https://ossci-datasets.s3.amazonaws.com/mnist",
                  "https://storage.googleapis.com/cvdf-datasets/mnist"},
      .digests = {"ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
                  "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
                  "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
                  "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2"},
  };
}

IdxSet clothes() {
  return {
      .title = "Fashion-MNIST",
      .folders = {"fashion-mnist", "fashion_mnist", "FashionMNIST"},
      .system_folder = "/usr/share/datasets/fashion-mnist",
      .sources = {"https://storage.googleapis.com/tensorflow/tf-keras-datasets",
                  "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion"},
      .digests = {"c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
                  "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
                  "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
                  "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34"},
  };
}

}  // namespace

Split mnist(const std::string& folder) { return load_idx_set(digits(), clothes(), folder); }
Split fashion_mnist(const std::string& folder) { return load_idx_set(clothes(), digits(), folder); }

}  // namespace reel::data
