// Checks of options and of stored state. `who` names the caller in the error.
#pragma once

#include <reel/core/tensor_dict.h>
#include <reel/optim/options.h>

#include <cstdint>
#include <initializer_list>
#include <string>

namespace reel::optim::detail {

enum class Range : std::uint8_t {
  not_negative,
  positive,
  below_one,  ///< And not negative.
  flag,
  count,  ///< A whole number, from 0.
  positive_count
};

/// A ValueError unless the value is finite and in the range.
void expect(const std::string& who, const std::string& name, double value, Range range);
void expect(const std::string& who, const Options& options, std::initializer_list<const char*> names, Range range);

void expect_same_names(const std::string& who, const TensorDict& own, const TensorDict& stored);
/// A stored tensor in the dtype and on the device of `own`, whose shape it must have.
Tensor stored_like(const std::string& who, const std::string& name, const Tensor& own, const Tensor& stored);
/// The same for all of them. The names must be equal too.
TensorDict stored_like(const std::string& who, const TensorDict& own, const TensorDict& stored);

}  // namespace reel::optim::detail
