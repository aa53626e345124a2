// Ops of the catalogue, users' own among them, as the dispatcher and graph files know them.
#pragma once

#include <reel/capi/internal/functions.h>

namespace reel::capi::detail {

/// Goes before their names, since many of those are a function's too, with other parameters.
inline constexpr std::string_view kPrimitivePrefix = "op.";

void add_primitive(Table& table, const Op& op);

}  // namespace reel::capi::detail
