#include "engine/readers/keras/uniq_reader.h"
#include "tests/fuzz/harness.h"

void quantscope::fuzz::test(Input input) { readArchiveAs(input, probeUniq, openUniq); }
