// Include this before any of Highway's headers.
#pragma once

// SVE and RVV vectors cannot be kept in arrays, which register tiles need. The others left out would add build time
// and no speed.
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_AVX3_DL | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
