#include "engine/readers/numpy/numpy_reader.h"
#include "tests/fuzz/harness.h"

void quantscope::fuzz::test(Input input) {
  readAs(input, probeNpy, openNpy);
  readArchiveAs(input, probeNpz, openNpz);
}
