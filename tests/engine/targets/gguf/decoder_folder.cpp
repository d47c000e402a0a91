#include "tests/engine/targets/gguf/decoder_folder.h"

#include <cmath>

#include "engine/model/float_conversion.h"
#include "engine/session/open_model.h"
#include "engine/targets/prepare.h"

namespace quantscope::test {
namespace {

std::vector<float> valuesOf(const PreparedModel& model, const TensorInfo& tensor) {
  const std::vector<std::uint8_t> bytes = readWhole(model, tensor.name);
  std::vector<float> values(tensor.elements());
  convertFloats(tensor.type, std::as_bytes(std::span(bytes)), DataType::F32,
                std::as_writable_bytes(std::span(values)).data());
  return values;
}

void expectStored(const PreparedModel& prepared, const PreparedModel& reopened,
                  const TensorResult& result) {
  const TensorInfo& before = prepared.tensors()[result.tensor];
  SCOPED_TRACE(before.name);
  const std::string name = before.exportName.empty() ? before.name : before.exportName;
  const TensorInfo& after = reopened.tensors()[reopened.find(name).value()];
  ASSERT_EQ(after.shape, before.shape);
  EXPECT_EQ(after.storedBytes, result.assignment.bytes);
  if (!result.assignment.scheme) {
    EXPECT_EQ(readWhole(reopened, name), readWhole(prepared, before.name));
    return;
  }
  const std::vector<float> originals = valuesOf(prepared, before);
  const std::vector<float> decoded = valuesOf(reopened, after);
  double mse = 0;
  for (std::size_t i = 0; i < decoded.size(); ++i) {
    mse += std::pow(double{originals[i]} - decoded[i], 2) / static_cast<double>(decoded.size());
  }
  EXPECT_NEAR(result.statistics.mse(), mse, 1e-5 * mse);
}

}  // namespace

std::string objectOf(const Members& members) {
  std::string text;
  for (const auto& [key, value] : members) {
    text.append(text.empty() ? "\"" : ", \"").append(key).append("\": ").append(value);
  }
  return "{" + text + "}";
}

DecoderFolder DecoderFolder::llama(int layers) {
  DecoderFolder decoder{
      .config = {{"model_type", R"("llama")"},
                 {"vocab_size", "8"},
                 {"hidden_size", "64"},
                 {"intermediate_size", "256"},
                 {"num_hidden_layers", std::to_string(layers)},
                 {"num_attention_heads", "4"},
                 {"num_key_value_heads", "2"},
                 {"tie_word_embeddings", "true"}},
      .shapes = {{"model.embed_tokens.weight", {8, 64}}, {"model.norm.weight", {64}}}};
  const Shapes inLayer = {{"input_layernorm", {64}},      {"post_attention_layernorm", {64}},
                          {"self_attn.q_proj", {64, 64}}, {"self_attn.k_proj", {32, 64}},
                          {"self_attn.v_proj", {32, 64}}, {"self_attn.o_proj", {64, 64}},
                          {"mlp.gate_proj", {256, 64}},   {"mlp.up_proj", {256, 64}},
                          {"mlp.down_proj", {64, 256}}};
  for (int layer = 0; layer < layers; ++layer) {
    for (const auto& [module, shape] : inLayer) {
      decoder.shapes["model.layers." + std::to_string(layer) + "." + module + ".weight"] = shape;
    }
  }
  return decoder;
}

DecoderFolder DecoderFolder::gpt2() {
  DecoderFolder decoder{
      .config = {{"model_type", R"("gpt2")"},
                 {"vocab_size", "8"},
                 {"n_embd", "64"},
                 {"n_layer", "1"},
                 {"n_head", "4"},
                 {"n_positions", "32"}},
      .shapes = {
          {"wte.weight", {8, 64}}, {"wpe.weight", {32, 64}}, {"h.0.attn.bias", {1, 1, 32, 32}}}};
  const Shapes modules = {{"ln_f", {64}},
                          {"h.0.ln_1", {64}},
                          {"h.0.ln_2", {64}},
                          {"h.0.attn.c_attn", {64, 192}},
                          {"h.0.attn.c_proj", {64, 64}},
                          {"h.0.mlp.c_fc", {64, 256}},
                          {"h.0.mlp.c_proj", {256, 64}}};
  for (const auto& [module, shape] : modules) {
    decoder.shapes[module + ".weight"] = shape;
    decoder.shapes[module + ".bias"] = {shape.back()};
  }
  return decoder;
}

ModelPointer DecoderFolder::save(const std::filesystem::path& folder) const {
  std::vector<MemoryTensor> tensors;
  for (const auto& [name, shape] : shapes) {
    std::vector<float> values(TensorInfo{.shape = shape}.elements());
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = std::sin(static_cast<float>(i));
    tensors.push_back(memoryTensor(name, DataType::F32, shape, values));
  }
  return save(folder, tensors);
}

ModelPointer DecoderFolder::save(const std::filesystem::path& folder,
                                 const std::vector<MemoryTensor>& tensors) const {
  Task task;
  decodeModel(*makeMemoryModel(tensors), type, {folder / "model.safetensors", "", true}, task);
  Members whole = tokenizer;
  whole["model"] = objectOf(bpe);
  writeFile(folder / "tokenizer.json", objectOf(whole));
  writeFile(folder / "config.json", objectOf(config));
  for (const auto& [name, content] : otherFiles) writeFile(folder / name, content);
  return openModel(folder);
}

ModelPointer GgufExport::roundTrip(const ModelPointer& model, const Recipe& recipe,
                                   const std::string& name) {
  Progress last;
  Task watched({}, [&](Progress progress) { last = progress; });
  const ExportPlan plan = planExport(quantizer, model, recipe, {.format = "gguf"}, task);
  exportModel(quantizer, model, recipe, {folder / name, "", true}, watched);
  EXPECT_EQ(plan.fileBytes, std::filesystem::file_size(folder / name));
  EXPECT_EQ(last.done, last.total);
  EXPECT_LE(plan.fileBytes - plan.totals.bytes,
            arrangementOf(*plan.model)->mostOverhead(*plan.model));

  auto reopened = openModel(folder / name);
  EXPECT_EQ(reopened->tensors().size(), plan.results.size());
  for (const ResultPointer& result : plan.results) expectStored(*plan.model, *reopened, *result);
  return reopened;
}

std::map<std::string, std::string> GgufExport::metadataOf(const DecoderFolder& decoder) {
  const TemporaryFolder own;
  return roundTrip(decoder.save(own.path()))->catalogue().metadata;
}

std::string GgufExport::refusalOf(const DecoderFolder& decoder) {
  const TemporaryFolder own;
  const auto model = decoder.save(own.path());
  return fileErrorOf([&] { prepare(model, {"gguf"}, task); });
}

}  // namespace quantscope::test
