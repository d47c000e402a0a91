#include "engine/readers/formats.h"
#include "tests/fuzz/harness.h"

void quantscope::fuzz::test(Input input) {
  readAs(input, probeLegacyTorch, openLegacyTorch);
  readArchiveAs(input, probeTorchArchive, openTorchArchive);
}
