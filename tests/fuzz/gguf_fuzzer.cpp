#include "engine/readers/gguf/gguf_reader.h"
#include "tests/fuzz/harness.h"

void quantscope::fuzz::test(Input input) { readAs(input, probeGguf, openGguf); }
