#include <reel/debug/scope.h>

#include <reel/core/internal/probe.h>

namespace reel::debug {

using reel::detail::enter_region;
using reel::detail::leave_region;
using reel::detail::Region;

Scope::Scope(const char* name) { enter_region(this, Region::named, name != nullptr ? name : ""); }
Scope::Scope(const std::string& name) : Scope(name.c_str()) {}
Scope::~Scope() { leave_region(this); }

AllowNonFinite::AllowNonFinite() { enter_region(this, Region::lenient, nullptr); }
AllowNonFinite::~AllowNonFinite() { leave_region(this); }

}  // namespace reel::debug
