#pragma once

#include <reel/core/internal/log.h>

#include <exception>

namespace reel::detail {

/// For a destructor that runs ops, which may find no memory: a failure becomes a warning.
template <class Action>
void clean_up(const Action& action) noexcept {
  try {
    try {
      action();
    } catch (const std::exception& error) {
      logging::warn(error.what());
    }
  } catch (const std::exception&) {
    // There is no memory for the warning either.
  }
}

}  // namespace reel::detail
