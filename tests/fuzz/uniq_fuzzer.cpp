// The seed stored.uniq is tests/data/quantized/model.uniq without compression, so that mutations
// reach the JSON within.

#include "engine/readers/keras/uniq_reader.h"
#include "tests/fuzz/harness.h"

void quantscope::fuzz::test(Input input) { readArchiveAs(input, probeUniq, openUniq); }
