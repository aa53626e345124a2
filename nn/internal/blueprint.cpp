#include <reel/nn/internal/blueprint.h>

#include <reel/core/internal/fail.h>
#include <reel/nn/internal/layer_state.h>

namespace reel::nn::detail {

Argument::Argument(const char* key, Value given) : name(key), value(std::move(given)) {}
Argument::Argument(const char* key, const Layer& child) : name(key), value(&child) {}

void keep_arguments(const Layer& layer, std::initializer_list<Argument> arguments) {
  layer.layer_state().arguments = std::make_shared<const std::vector<Argument>>(arguments);
}

void Arguments::refuse_range(const char* name, std::int64_t value) {
  fail<ValueError>("the argument '", name, "' is out of range: ", value);
}

}  // namespace reel::nn::detail
