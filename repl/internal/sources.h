// The user's own files: those that %load runs, and the headers that the prompt has included.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace reel::repl {

/// A file's text, ready to be run as if it were typed. One that cannot be read as text is an IOError.
std::string text_to_run(const std::filesystem::path& path);

/// The file of a lone `#include "name"`, if there is one of that name in the folder.
std::optional<std::filesystem::path> file_included_by(std::string_view text, const std::filesystem::path& folder = ".");

/// Notices edits to included headers, each of which Clang reads only once.
class IncludedFiles {
 public:
  /// Notes the present state of a file, and of those new ones that it includes.
  void add(const std::filesystem::path& file);
  bool contains(const std::filesystem::path& file) const { return files_.contains(file); }
  /// Whether a file that was added has been edited since, or one that it includes.
  bool is_stale(const std::filesystem::path& file) const;
  /// A line for each edit that has had none yet.
  std::string notes();

 private:
  struct Stamp {
    std::filesystem::file_time_type written;
    std::uintmax_t size = 0;

    bool operator==(const Stamp&) const = default;
  };
  struct Entry {
    Stamp read;
    Stamp noted;
    std::vector<std::filesystem::path> includes;
  };

  static Stamp stamp_of(const std::filesystem::path& file);

  std::map<std::filesystem::path, Entry> files_;
};

}  // namespace reel::repl
