// Include this before any of Highway's headers.
#pragma once

// The same targets with every version of Highway, the scalar one among them. The bit after NEON's is NEON without AES,
// which older versions do not name. SVE and RVV vectors cannot be kept in arrays, which register tiles need, and the
// other variants would add build time and no speed.
#define HWY_COMPILE_ALL_ATTAINABLE
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_SSE4 | HWY_NEON | (HWY_NEON << 1) | HWY_EMU128 | HWY_SCALAR))
