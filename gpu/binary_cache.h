// Compiled kernels on disk, shared by all of a user's processes. Trouble here only ever costs a compilation.
#pragma once

#include <optional>
#include <string>

namespace reel::gpu {

/// REEL_KERNEL_CACHE, or else a folder in the user's cache; empty if that is "off" or there is no home.
std::string binary_cache_folder();

/// The binary that was stored under exactly this key, unless its file is missing or damaged.
std::optional<std::string> find_binary(const std::string& folder, const std::string& key);

/// The entry appears whole or not at all, whatever other processes do.
void store_binary(const std::string& folder, const std::string& key, const std::string& binary);

}  // namespace reel::gpu
