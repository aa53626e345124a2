// Errors, timings and lists as the user reads them.
#pragma once

#include <reel/repl/internal/protocol.h>

#include <string>
#include <string_view>
#include <vector>

namespace reel::repl {

/// The text with a picture such as `\x1b` in place of each control character but newlines and tabs.
std::string printable(std::string_view text);

/// "label: text" and a newline.
std::string error_line(const std::string& label, const std::string& text, bool color);

/// The warnings, or else the first error: later ones mostly follow from it.
std::string render(const std::vector<Diagnostic>& diagnostics, Diagnostic::Level level, bool color);

struct Timing {
  double compile_seconds = 0;
  double optimising_seconds = 0;  ///< A part of that.
  double run_seconds = 0;
  std::vector<TemplateCost> templates = {};
};

std::string render(Timing timing);

/// Rows in aligned columns, with no last newline.
std::string render_table(const std::vector<std::vector<std::string>>& rows);

}  // namespace reel::repl
