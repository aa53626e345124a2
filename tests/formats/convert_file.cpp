// Usage: convert_file FROM TO [compress]. Reads one file and writes another, each in the format of its name's ending.
#include <reel/core/error.h>
#include <reel/io/io.h>

#include <iostream>

using namespace reel;

namespace {

TensorDict load(const std::string& path) {
  if (path.ends_with(".npz")) return io::load_npz(path);
  if (path.ends_with(".safetensors")) return io::load_safetensors(path, {.memory_map = true});
  return {{"array", path.ends_with(".npy") ? io::load_npy(path) : io::load_image(path)}};
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 3) return 2;
  const std::string from = argv[1];
  const std::string to = argv[2];
  if (to.ends_with(".csv")) {
    io::save_csv(to, io::load_csv(from), {.for_spreadsheets = false});
  } else if (to.ends_with(".npz")) {
    io::save_npz(to, load(from), {.compress = argc > 3});
  } else if (to.ends_with(".safetensors")) {
    io::save_safetensors(to, load(from), {{"from", from}});
  } else {
    (to.ends_with(".npy") ? io::save_npy : io::save_png)(to, load(from).at("array"));
  }
} catch (const Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
