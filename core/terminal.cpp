#include <reel/core/terminal.h>

#include <reel/core/internal/environment.h>

#include <sys/ioctl.h>
#include <unistd.h>

#include <atomic>

namespace reel {
namespace {

std::atomic<FrontEnd*> present_front_end = nullptr;

bool locale_is_utf8() {
  for (const char* variable : {"LC_ALL", "LC_CTYPE", "LANG"}) {
    const std::string value = environment(variable);
    if (!value.empty()) return value.find("UTF") != std::string::npos || value.find("utf") != std::string::npos;
  }
  return false;
}

}  // namespace

Terminal Terminal::of_standard_output() {
  if (const FrontEnd* shown_by = front_end()) return shown_by->terminal();
  if (isatty(STDOUT_FILENO) == 0 || environment("TERM") == "dumb") return {.unicode = locale_is_utf8()};
  winsize size{};
  const bool known = ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0;
  const bool color = environment("NO_COLOR").empty();
  const std::string depth = environment("COLORTERM");
  return {.columns = known ? size.ws_col : 80,
          .unicode = locale_is_utf8(),
          .color = color,
          .true_color = color && (depth == "truecolor" || depth == "24bit")};
}

FrontEnd::~FrontEnd() = default;

FrontEnd* front_end() { return present_front_end; }

void set_front_end(FrontEnd* chosen) { present_front_end = chosen; }

}  // namespace reel
