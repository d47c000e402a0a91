#pragma once

// A source that includes this before Highway is compiled only for vectors of a known size. Others
// can be neither members nor elements of arrays, and processors that have them have NEON too.
#undef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
