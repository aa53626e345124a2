#include <reel/repl/internal/prelude_text.h>

namespace reel::repl {

std::string_view prelude_text() {
  return
#include "prelude.inc"
      ;
}

std::string without_cells(std::string text) {
  for (const std::string_view start : {"__prompt", "__cell"}) {
    for (std::size_t at = text.find(start); at != std::string::npos; at = text.find(start, at)) {
      const std::size_t end = text.find_first_not_of("0123456789", at + start.size());
      if (end != std::string::npos && text.compare(end, 2, "::") == 0) {
        text.erase(at, end + 2 - at);
      } else {
        at += start.size();
      }
    }
  }
  return text;
}

}  // namespace reel::repl
