#include <reel/core/setting.h>

#include <reel/core/internal/recording.h>

#include <memory>

namespace reel {

Setting::Setting(double value) : value_(std::make_shared<double>(value)) {}
Setting::Setting(const Setting& other) = default;
Setting& Setting::operator=(const Setting& other) = default;
Setting::~Setting() = default;

double Setting::get() const {
  if (detail::Recording* recording = detail::thread_state.recording) recording->reads_setting(value_);
  return *value_;
}

void Setting::set(double value) const {
  if (detail::Recording* recording = detail::thread_state.recording) recording->writes_setting(value_);
  *value_ = value;
}

}  // namespace reel
