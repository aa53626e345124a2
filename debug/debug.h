// Finding out why a program is slow, or where its numbers go wrong.
#pragma once

#include <reel/debug/check_finite.h>
#include <reel/debug/layers.h>
#include <reel/debug/profiler.h>
#include <reel/debug/scope.h>
