#include <reel/core/internal/log.h>

#include <reel/core/internal/environment.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <memory>

namespace reel::logging {
namespace {

// Not in spdlog's registry, so that reel and the program that embeds it keep their own settings.
spdlog::logger& logger() {
  static auto* const instance = [] {
    auto* made = new spdlog::logger("reel", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    made->set_pattern("reel %l: %v");
    made->set_level(spdlog::level::warn);
    const std::string wanted = environment("REEL_LOG");
    const spdlog::level::level_enum level = spdlog::level::from_str(wanted);  // `off` for a name it does not know
    if (level != spdlog::level::off || wanted == "off") {
      made->set_level(level);
    } else if (!wanted.empty()) {
      made->log(spdlog::level::warn, "REEL_LOG is '" + wanted + "'; use debug, info, warn, error or off");
    }
    return made;
  }();
  return *instance;
}

}  // namespace

void debug(const std::string& text) { logger().log(spdlog::level::debug, spdlog::string_view_t(text)); }
void info(const std::string& text) { logger().log(spdlog::level::info, spdlog::string_view_t(text)); }
void warn(const std::string& text) { logger().log(spdlog::level::warn, spdlog::string_view_t(text)); }

}  // namespace reel::logging
