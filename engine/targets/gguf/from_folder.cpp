#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "engine/architecture/model_spec.h"
#include "engine/readers/quantized/bare_codes.h"
#include "engine/readers/quantized/quantized_checkpoint.h"
#include "engine/targets/folder/side_weights.h"
#include "engine/targets/gguf/architecture.h"
#include "engine/targets/gguf/arrangement.h"
#include "engine/targets/gguf/placement.h"
#include "engine/targets/gguf/pooling.h"
#include "engine/targets/gguf/tokenizer.h"
#include "engine/targets/plain_values.h"
#include "engine/text.h"

namespace quantscope::gguf {
namespace {

/// Refuses a `quant_method` whose floating-point weights may not be those that its layers apply, as
/// with BitNet's, which are rounded as the model runs.
void requireKnownMethod(const Settings& config) {
  const std::string method =
      lowerCased(config.part("quantization_config").text("quant_method", ""));
  if (method.empty() || isDecodedMethod(method)) return;
  config.refuse("its quant_method is " + inQuotes(method));
}

/// Tells of the weights outside the index, such as a draft head.
void noteSideWeights(const Catalogue& model, Folder& folder) {
  for (const SideWeights& side : sideWeightsOf(model)) {
    folder.notices.push_back(fmt::format(
        "the GGUF leaves out {}, which transformers does not load with the model either",
        side.file.filename().string()));
  }
}

}  // namespace

Arranged arrangeFolder(const std::shared_ptr<const Model>& source, Task& task) {
  Contents contents = contentsOf(source);
  const std::filesystem::path& first = contents.files.front();
  Folder folder(first.has_parent_path() ? first.parent_path() : ".");
  const ModelSpec& spec = specOf(contents);
  const Settings config = folder.config(spec);
  spec.config()->requireNoRotations();
  requireKnownMethod(config);
  requireDecoded(source->catalogue());
  noteSideWeights(source->catalogue(), folder);

  Outline outline;
  Architecture architecture =
      readArchitecture(config, std::ssize(contents.tensors), folder, outline.metadata);
  outline.metadata.setText("general.type", "model");
  architecture.pools = readPooling(architecture.name, folder, outline.metadata);
  if (architecture.name == "bert" && !architecture.pools) {
    folder.notices.emplace_back("the folder names no pooling; give llama.cpp --pooling");
  }

  decodeQuantized(DataType::F32, contents);
  outline.records = placeTensors(contents, architecture, config, folder, task);
  const bool namesTokens = !architecture.multimodal || config.has("eos_token_id");
  readTokenizer(namesTokens ? config : config.part("text_config"), architecture,
                source->catalogue().title, folder, outline.metadata);
  task.advance(0);
  std::ranges::move(folder.filesRead, std::back_inserter(contents.files));
  return {std::move(contents), makeArrangement(std::move(outline)), std::move(folder.notices)};
}

}  // namespace quantscope::gguf
