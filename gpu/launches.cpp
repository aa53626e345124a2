#include <reel/gpu/launches.h>

#include <cstring>
#include <utility>

namespace reel::gpu {
namespace {

thread_local Keeper* innermost = nullptr;

std::size_t words_for(const Parameter& parameter) { return (parameter.size + 7) / 8; }

class PlainList final : public LaunchList {
 public:
  PlainList(Runtime& runtime, std::vector<Launch> launches) : runtime_(runtime), launches_(std::move(launches)) {}

  void launch() override {
    for (const Launch& each : launches_) {
      if (each.kernel != nullptr) {
        runtime_.launch(each.kernel, each.grid, each.parameters);
      } else {
        each.library_call(nullptr);
      }
    }
  }

 private:
  Runtime& runtime_;
  std::vector<Launch> launches_;
};

}  // namespace

Launch::Launch(void* function, const Grid& size, std::span<const Parameter> borrowed)
    : kernel(function), grid(size), parameters(borrowed.begin(), borrowed.end()) {
  std::size_t words = 0;
  for (const Parameter& parameter : parameters) words += words_for(parameter);
  values = std::make_unique<std::int64_t[]>(words);
  std::int64_t* next = values.get();
  for (Parameter& parameter : parameters) {
    parameter.value = std::memcpy(next, parameter.value, parameter.size);
    next += words_for(parameter);
  }
}

Keeper::Keeper(const Runtime& runtime) : runtime_(runtime), outer_(std::exchange(innermost, this)) {}

Keeper::~Keeper() { innermost = outer_; }

Keeper* Keeper::of(const Runtime& runtime) {
  Keeper* keeper = innermost;
  while (keeper != nullptr && &keeper->runtime_ != &runtime) keeper = keeper->outer_;
  return keeper;
}

std::unique_ptr<LaunchList> Runtime::list_of(std::vector<Launch>&& launches) {
  return std::make_unique<PlainList>(*this, std::move(launches));
}

}  // namespace reel::gpu
