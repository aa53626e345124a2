// For suites that link RapidCheck.
#pragma once

#include <gtest/gtest.h>
#include <rapidcheck.h>
#include <reel/core/internal/environment.h>

#include <functional>
#include <sstream>
#include <string>

namespace reel::test {

/// Tries a property on seeded programs, and shrinks one that fails. REEL_TEST_SEED and REEL_TEST_PROGRAMS make a longer
/// search.
inline void check_property(int programs, int most_steps, const std::function<void()>& property) {
  const auto setting = [](const char* name, int usual) {
    return environment(name).empty() ? usual : std::stoi(environment(name));
  };
  rc::detail::TestParams params;
  params.seed = setting("REEL_TEST_SEED", 1);
  params.maxSuccess = setting("REEL_TEST_PROGRAMS", programs);
  params.maxSize = most_steps;
  const rc::detail::TestResult result =
      rc::detail::checkTestable([&] { property(); }, rc::detail::TestMetadata(), params);
  std::ostringstream text;
  printResultMessage(result, text);
  EXPECT_TRUE(result.is<rc::detail::SuccessResult>()) << text.str();
}

}  // namespace reel::test
