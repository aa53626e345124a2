#include <reel/core/error.h>
#include <reel/io/text.h>
#include <reel/repl/internal/installation.h>
#include <reel/repl/internal/jupyter/kernel.h>

#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>

namespace reel::repl::jupyter {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

fs::path data_folder(const std::string& prefix) {
  if (!prefix.empty()) return fs::path(prefix) / "share/jupyter";
  if (fs::path chosen = environment_variable("JUPYTER_DATA_DIR"); !chosen.empty()) return chosen;
  const fs::path reels = user_folder("XDG_DATA_HOME", ".local/share");
  if (reels.empty()) throw IOError("there is no home folder to install the kernel in; give --prefix");
  return reels.parent_path() / "jupyter";
}

}  // namespace

std::string install(const std::string& prefix) {
  const fs::path folder = fs::absolute(data_folder(prefix) / "kernels/reel").lexically_normal();
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) throw IOError("cannot make the folder '" + folder.string() + "': " + error.message());

  const std::string path = folder / "kernel.json";
  json specification = {{"display_name", "C++ (reel)"}, {"language", "c++"}, {"interrupt_mode", "signal"}};
  if (fs::exists(path)) {
    const json earlier = json::parse(std::ifstream(path), nullptr, false);
    if (!earlier.is_object()) throw IOError("'" + path + "' is not a JSON object; mend or remove it");
    specification.update(earlier);
  }
  specification["argv"] = {installation().command.string(), "jupyter", "kernel", "{connection_file}"};
  io::save_text(path, specification.dump(2) + '\n');
  return folder;
}

}  // namespace reel::repl::jupyter
