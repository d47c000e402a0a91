// What a GGUF is made from beside the weights. The input is both config.json and tokenizer.json.

#include "engine/targets/gguf/architecture.h"
#include "engine/targets/gguf/tokenizer.h"
#include "tests/fuzz/harness.h"

namespace quantscope::fuzz {

void test(Input input) {
  // In an export, the weights bound both before any memory is taken.
  constexpr std::int64_t kMostLayers = 8;
  constexpr std::int64_t kMostTokens = 1024;

  const std::filesystem::path saved = save(input);
  std::filesystem::rename(saved, saved.parent_path() / "tokenizer.json");
  gguf::Folder folder(saved.parent_path());
  const gguf::Settings config = folder.required("tokenizer.json");
  gguf::Metadata metadata;
  const gguf::Architecture architecture =
      gguf::readArchitecture(config, kMostLayers, folder, metadata);
  if (architecture.vocabulary > kMostTokens) return;
  gguf::readTokenizer(config, architecture, "phi-3", folder, metadata);
}

}  // namespace quantscope::fuzz
