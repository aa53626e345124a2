#include <reel/cuda/api.h>

#include <dlfcn.h>
#include <glob.h>
#include <reel/core/internal/environment.h>
#include <reel/core/internal/fail.h>
#include <reel/core/internal/log.h>
#include <unistd.h>

#include <sstream>
#include <vector>

namespace reel::cuda {
namespace {

using Paths = std::vector<std::string>;

Paths split(const std::string& list) {
  Paths paths;
  std::istringstream stream(list);
  for (std::string path; std::getline(stream, path, ':');) {
    if (!path.empty()) paths.push_back(path);
  }
  return paths;
}

// What matches a pattern under a folder, whose own name is no pattern.
Paths matches(const std::string& folder, const std::string& pattern) {
  std::string escaped;
  for (const char letter : folder) escaped += letter == '/' ? std::string("/") : std::string{'\\', letter};
  glob_t found{};
  // NOLINTNEXTLINE(concurrency-mt-unsafe): unsafe only where it expands a tilde
  const bool any = glob((escaped + pattern).c_str(), 0, nullptr, &found) == 0;
  const Paths paths = any ? Paths(found.gl_pathv, found.gl_pathv + found.gl_pathc) : Paths();
  globfree(&found);
  return paths;
}

// PyTorch brings cuDNN and the toolkit's libraries as packages, under nvidia/ in each Python's own prefix.
Paths python_folders() {
  Paths programs = split(environment("PATH"));
  programs.push_back(environment("HOME") + "/.local/bin");
  Paths folders;
  for (const std::string& bin : programs) {
    if (!bin.starts_with('/')) continue;
    const Paths found = matches(bin.substr(0, bin.rfind("/bin")), "/lib/python3*/*-packages/nvidia/*/lib");
    folders.insert(folders.end(), found.begin(), found.end());
  }
  return folders;
}

// Null if the file cannot be loaded, and then the loader's reason is kept.
void* open_library(const std::string& path, std::string& reason) {
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) reason = dlerror();  // NOLINT(concurrency-mt-unsafe): each thread has its own
  if (handle != nullptr) logging::debug("cuda: loaded " + path);
  return handle;
}

void* open_in(const Paths& folders, const std::string& file, std::string& reason) {
  for (const std::string& folder : folders) {
    const std::string path = message(folder, "/", file);
    if (access(path.c_str(), F_OK) != 0) continue;
    // NVRTC asks for its other half by name alone, which the loader finds here only if it is loaded already.
    if (file.starts_with("libnvrtc")) {
      for (const std::string& half : matches(folder, "/libnvrtc-builtins.so.*")) open_library(half, reason);
    }
    if (void* handle = open_library(path, reason)) return handle;
  }
  return nullptr;
}

}  // namespace

Library::Library(const char* title, const std::string& file) : file_(file) {
  std::string reason;
  handle_ = open_in(split(environment("REEL_CUDA_PATH")), file, reason);
  // A file that the user pointed to is not passed over for another.
  if (handle_ == nullptr && reason.empty()) {
    handle_ = open_library(file, reason);
    if (handle_ == nullptr) handle_ = open_in({REEL_CUDA_TOOLKIT "/lib64", REEL_CUDA_TOOLKIT "/lib"}, file, reason);
    if (handle_ == nullptr) handle_ = open_in(python_folders(), file, reason);
  }
  if (handle_ == nullptr) {
    fail<DeviceError>(title, " cannot be loaded\n  ", reason, "\n  install it, or name its folder in REEL_CUDA_PATH");
  }
}

void* Library::address_of(const char* name) const {
  void* address = dlsym(handle_, name);
  if (address == nullptr) fail<DeviceError>(file_, " is too old: it lacks ", name);
  return address;
}

void check(CUresult status, const char* action) {
  if (status == CUDA_SUCCESS) [[likely]]
    return;
  const char* name = nullptr;
  const char* meaning = nullptr;
  const bool known = driver().cuGetErrorName(status, &name) == CUDA_SUCCESS &&
                     driver().cuGetErrorString(status, &meaning) == CUDA_SUCCESS;
  const std::string cause = known ? message(meaning, " (", name, ")") : message("error ", static_cast<int>(status));
  if (status == CUDA_ERROR_OUT_OF_MEMORY) fail<MemoryError>("cuda: cannot ", action, ": ", cause);
  fail<DeviceError>("cuda: cannot ", action, ": ", cause);
}

}  // namespace reel::cuda
