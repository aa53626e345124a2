// Finding out why a program is slow, or where its numbers go wrong.
// It is not named debug.h, which would hide libstdc++'s <debug/debug.h> from whatever has the checkout on its path.
#pragma once

#include <reel/debug/check_finite.h>
#include <reel/debug/layers.h>
#include <reel/debug/profiler.h>
#include <reel/debug/scope.h>
