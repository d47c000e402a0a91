#pragma once

#include "kernels/backend.h"

namespace quantscope::reference {

struct Findings {
  Statistics statistics;
  ExactSum blockMaxima;
  ExactSum error;
};

/// Does all that any call of the back end needs, and writes the planes if the job has any.
Findings quantizeChunk(const QuantizeJob& job);

}  // namespace quantscope::reference
