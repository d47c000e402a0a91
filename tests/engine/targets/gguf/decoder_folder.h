#pragma once

#include <map>
#include <string>
#include <vector>

#include "engine/export/export.h"
#include "tests/engine/model/memory_model.h"
#include "tests/engine/readers/model_files.h"

namespace quantscope::test {

using Shapes = std::map<std::string, std::vector<std::int64_t>>;

/// A JSON object, with each value as JSON text.
using Members = std::map<std::string, std::string>;
std::string objectOf(const Members& members);

/// A small Hugging Face folder, to be altered and then saved.
struct DecoderFolder {
  /// With four heads of 16 rows, two of them for keys, and eight tokens of which two are unused.
  static DecoderFolder llama(int layers = 1);
  static DecoderFolder gpt2();

  /// Tensors of one size get the same values.
  ModelPointer save(const std::filesystem::path& folder) const;
  ModelPointer save(const std::filesystem::path& folder,
                    const std::vector<MemoryTensor>& tensors) const;

  Members config;
  Shapes shapes;
  DataType type = DataType::BF16;
  Members bpe = {{"type", R"("BPE")"},
                 {"vocab", R"({"a": 0, "b": 1, "ab": 2})"},
                 {"merges", R"([["a", "b"]])"}};
  Members tokenizer = {{"pre_tokenizer", R"({"type": "ByteLevel", "add_prefix_space": false})"},
                       {"added_tokens", R"([{"id": 3, "content": "<s>", "special": true},
                           {"id": 4, "content": "</s>", "special": true},
                           {"id": 6, "content": "<tool>", "special": false}])"}};
  std::map<std::string, std::string> otherFiles = {
      {"tokenizer_config.json", R"({"eos_token": {"content": "</s>"}})"}};
};

class GgufExport : public testing::Test {
 protected:
  /// Exports, checks what holds for every GGUF, and opens the result.
  ModelPointer roundTrip(const ModelPointer& model, const Recipe& recipe = {},
                         const std::string& name = "out.gguf");

  std::map<std::string, std::string> metadataOf(const DecoderFolder& decoder);
  std::string refusalOf(const DecoderFolder& decoder);

  TemporaryFolder folder;
  Quantizer quantizer{{DeviceChoice::Cpu, 1}};
  Task task;
};

}  // namespace quantscope::test
