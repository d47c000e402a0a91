#pragma once

#include "tests/kernels/harness.h"

namespace quantscope::test {

/// Every row of the scheme table, with each of its options alone and in some combinations.
std::vector<Scheme> schemeCases();

/// Ordinary and awkward shapes, types and values. All are finite.
std::vector<Tensor> tensorCases();

}  // namespace quantscope::test
