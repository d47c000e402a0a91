#include "engine/readers/formats.h"
#include "engine/readers/quantized/quantized_checkpoint.h"
#include "tests/fuzz/harness.h"

void quantscope::fuzz::test(Input input) {
  readAs(input, probeSafetensors, [](const std::shared_ptr<const InputFile>& file) {
    Contents contents = openSafetensors(file);
    joinQuantizedWeights(contents, file->path());
    return contents;
  });
}
