// Fetching files through libcurl, which is loaded at the first download so that other programs never map it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace reel::data {

struct DownloadLimits {
  std::int64_t max_bytes = 0;
  int connect_seconds = 5;
  /// How long the transfer may stay under a kilobyte a second.
  int stall_seconds = 10;
};

/// Why nothing can be downloaded: REEL_OFFLINE, or no libcurl. Empty if nothing stands in the way.
std::string download_obstacle();

/// The addresses of the folders to try for the data set `name`. REEL_DATA_MIRROR replaces all the `defaults`.
std::vector<std::string> download_sources(const std::string& name, const std::vector<std::string>& defaults);

/// The bytes at an http, https or file address. Any failure is an IOError that names the address.
std::string download(const std::string& url, const DownloadLimits& limits);

/// An address as messages show it.
std::string without_password(std::string url);

}  // namespace reel::data
