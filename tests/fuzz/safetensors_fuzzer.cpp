#include "engine/readers/safetensors_reader.h"
#include "tests/fuzz/harness.h"

void quantscope::fuzz::test(Input input) { readAs(input, probeSafetensors, openSafetensors); }
