// Diagnostics on standard error. REEL_LOG sets the level: debug, info, warn (the default), error or off.
#pragma once

#include <string>

namespace reel::logging {

void debug(const std::string& text);
void info(const std::string& text);
void warn(const std::string& text);

}  // namespace reel::logging
