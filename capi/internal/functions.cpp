#include <reel/capi/internal/functions.h>

#include <reel/core/ops/creation.h>

namespace reel::capi::detail {

void give(Into into, const Tensor& only) { into.results.push_back(only); }
void give(Into into, const Results& all) { into.results = all; }
void give(Into into, const ValuesAndIndices& pair) { into.results = {pair.values, pair.indices}; }
void give(Into into, bool answer) { give(into, full({}, answer)); }

void Table::add_row(const char* name, std::string_view parameters, std::string_view results, Overload::Run run,
                    void (*function)()) {
  constexpr std::string_view kArrow = " -> ";
  const std::size_t arrow = parameters.find(kArrow);
  if (arrow != std::string_view::npos) results = parameters.substr(arrow + kArrow.size());
  add_overload({.name = name, .results = results, .run = run, .function = function}, parameters.substr(0, arrow));
}

}  // namespace reel::capi::detail
