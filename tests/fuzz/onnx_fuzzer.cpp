#include "engine/readers/onnx/onnx_reader.h"
#include "tests/fuzz/harness.h"

void quantscope::fuzz::test(Input input) { readAs(input, probeOnnx, openOnnx); }
