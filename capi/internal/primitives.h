// Ops of the catalogue, users' own among them, as the dispatcher and graph files know them.
#pragma once

#include <reel/capi/internal/functions.h>

namespace reel::capi::detail {

/// Goes before their names, since many of those are a function's too, with other parameters.
inline constexpr std::string_view kPrimitivePrefix = "op.";

void add_primitive(Table& table, const Op& op);

/// Whether the op is one of reel's own pointwise ones, with a single input. Its function then does nothing but apply
/// it.
bool is_plain_unary(const Op& op);
/// Adds such an op under its bare name, which saves it a row.
void add_plain_unary(Table& table, const Op& op);

}  // namespace reel::capi::detail
