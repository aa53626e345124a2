// std::function, std::unique_ptr and std::shared_ptr, for public headers. All of <functional> and <memory> would add a
// fifth to a small program's compile time, so libstdc++ is asked for just these parts.
#pragma once

#include <string>

#if defined(_GLIBCXX_RELEASE) && __has_include(<bits/std_function.h>) && __has_include(<bits/shared_ptr.h>)
#include <bits/shared_ptr.h>
#include <bits/std_function.h>
#include <bits/unique_ptr.h>
#else
#include <functional>
#include <memory>
#endif
