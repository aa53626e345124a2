#include <reel/optim/internal/checks.h>

#include <reel/core/internal/fail.h>

#include <cmath>

namespace reel::optim::detail {

void expect(const std::string& who, const std::string& name, double value, Range range) {
  const auto need = [&](bool holds, const char* rule) {
    if (!holds || !std::isfinite(value)) fail<ValueError>(who, ": ", name, " must be ", rule, ", but is ", value);
  };
  const bool whole = value == std::floor(value) && value < 0x1p62;
  switch (range) {
    case Range::not_negative: return need(value >= 0, "finite and not negative");
    case Range::positive: return need(value > 0, "finite and above 0");
    case Range::below_one: return need(value >= 0 && value < 1, "at least 0 and below 1");
    case Range::flag: return need(value == 0 || value == 1, "true or false");
    case Range::count: return need(whole && value >= 0, "a whole number from 0 up");
    case Range::positive_count: return need(whole && value >= 1, "a whole number from 1 up");
  }
}

void expect(const std::string& who, const Options& options, std::initializer_list<const char*> names, Range range) {
  for (const char* name : names) expect(who, name, options[name], range);
}

void expect_same_names(const std::string& who, const TensorDict& own, const TensorDict& stored) {
  for (const auto& [name, tensor] : stored) {
    if (!own.contains(name)) fail<ValueError>(who, ": it has no '", name, "'");
  }
  for (const auto& [name, tensor] : own) {
    if (!stored.contains(name)) fail<ValueError>(who, ": '", name, "' is missing");
  }
}

Tensor stored_like(const std::string& who, const std::string& name, const Tensor& own, const Tensor& stored) {
  if (stored.shape() != own.shape()) {
    fail<ShapeError>(who, ": '", name, "' is stored as ", stored.shape(), ", but must be ", own.shape());
  }
  return stored.detach().to(own.dtype()).to(own.device());
}

TensorDict stored_like(const std::string& who, const TensorDict& own, const TensorDict& stored) {
  expect_same_names(who, own, stored);
  TensorDict values;
  for (const auto& [name, tensor] : own) values.set(name, stored_like(who, name, tensor, stored.at(name)));
  return values;
}

}  // namespace reel::optim::detail
