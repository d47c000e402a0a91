#include "tests/engine/export/export_fixture.h"

#include <cmath>
#include <numeric>
#include <random>

#include "engine/model/float_conversion.h"
#include "engine/model/stored_values.h"
#include "engine/model/turn.h"
#include "engine/session/open_model.h"
#include "engine/writers/safetensors_frame.h"

namespace quantscope::test {

namespace fs = std::filesystem;

MemoryTensor randomTensor(const std::string& name, std::vector<std::int64_t> shape, DataType type,
                          float deviation) {
  std::seed_seq seed(name.begin(), name.end());
  std::mt19937 random(seed);
  std::normal_distribution<float> bell(0, deviation);
  std::vector<float> values(
      std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies()));
  for (float& value : values) value = bell(random);
  std::vector<std::byte> bytes(values.size() * bytesOf(type));
  convertFloats(DataType::F32, std::as_bytes(std::span(values)), type, bytes.data());
  return {name, type, std::move(shape), std::move(bytes)};
}

std::vector<MemoryTensor> llamaTensors(DataType type) {
  const std::string at = "model.layers.0.";
  return {randomTensor("model.embed_tokens.weight", {40, 128}, type),
          randomTensor("lm_head.weight", {40, 128}, type),
          randomTensor("model.norm.weight", {128}, type),
          randomTensor(at + "self_attn.q_proj.weight", {128, 128}, type),
          randomTensor(at + "self_attn.k_proj.weight", {32, 128}, type, 0.4F),
          randomTensor(at + "self_attn.v_proj.weight", {32, 128}, type, 0.01F),
          randomTensor(at + "self_attn.o_proj.weight", {128, 128}, type),
          randomTensor(at + "mlp.gate_proj.weight", {96, 128}, type),
          randomTensor(at + "mlp.up_proj.weight", {96, 128}, type, 0.2F),
          randomTensor(at + "mlp.down_proj.weight", {128, 96}, type)};
}

std::vector<MemoryTensor> gpt2Tensors() {
  std::vector tensors{randomTensor("wte.weight", {40, 64}), randomTensor("wpe.weight", {32, 64})};
  for (const std::string at : {"h.0.", "h.1."}) {
    tensors.push_back(randomTensor(at + "attn.c_attn.weight", {64, 192}));
    tensors.push_back(randomTensor(at + "attn.c_attn.bias", {192}));
    tensors.push_back(randomTensor(at + "attn.c_proj.weight", {64, 64}));
    tensors.push_back(randomTensor(at + "mlp.c_fc.weight", {64, 96}));
  }
  return tensors;
}

MemoryTensor& tensorNamed(std::vector<MemoryTensor>& tensors, const std::string& name) {
  return tensors.at(std::ranges::find(tensors, name, &MemoryTensor::name) - tensors.begin());
}

Recipe recipeFrom(const std::string& scheme,
                  const std::vector<std::pair<std::string, std::string>>& rules) {
  Recipe recipe{.defaultScheme = parseChoice(scheme)};
  for (const auto& [match, own] : rules) recipe.rules.push_back({match, parseChoice(own)});
  return recipe;
}

std::vector<float> floatsOf(const PreparedModel& model, const std::string& name) {
  const TensorInfo& tensor = model.tensors()[model.find(name).value()];
  std::vector<float> values(tensor.elements());
  convertFloats(tensor.type, readWhole<std::byte>(model, name), DataType::F32,
                reinterpret_cast<std::byte*>(values.data()));
  return values;
}

const Assignment& assignmentOf(const ExportPlan& plan, const std::string& name) {
  return plan.results[plan.model->find(name).value()]->assignment;
}

ModelPointer ExportFixture::makeFolder(const std::vector<MemoryTensor>& tensors,
                                       const std::string& config, const std::string& name) {
  const fs::path home = folder_ / name;
  create_directory(home);
  writeFile(home / "config.json", config);
  writeFile(home / "tokenizer.json", R"({"model": {}})");
  std::vector<ArraySpec> arrays;
  arrays.reserve(tensors.size());
  for (const auto& [key, type, shape, bytes] : tensors) {
    arrays.push_back({key, std::string(toString(type)), shape, std::ssize(bytes)});
  }
  OutputFile file(home / "model.safetensors", true, {});
  const Frame frame = frameSafetensors(arrays, {}, home);
  frame.writeTo(file);
  for (std::size_t i = 0; i < tensors.size(); ++i) file.write(frame.offsets[i], tensors[i].bytes);
  file.commit();
  return openModel(home);
}

ExportPlan ExportFixture::exportAs(const ModelPointer& model, const Recipe& recipe,
                                   Destination destination) {
  destination.path = folder_ / destination.path;
  Task planning;
  Quantizer dryRun({DeviceChoice::Cpu, 2});  // So that the export finds no result remembered.
  const ExportPlan predicted = planExport(dryRun, model, recipe, destination, planning);
  Progress last;
  Task task({}, [&](Progress progress) { last = progress; });
  ExportPlan plan = exportModel(quantizer_, model, recipe, destination, task);
  EXPECT_EQ(last.done, last.total);

  std::map<std::string, std::int64_t> planned;
  std::map<std::string, std::int64_t> written;
  std::int64_t total = 0;
  for (const ExportLayout::File& file : predicted.files) planned[file.name] = file.bytes;
  for (const auto& [name, content] : filesUnder(destination.path)) {
    total += written[name] = std::ssize(content);
  }
  EXPECT_EQ(written, planned);
  EXPECT_EQ(total, predicted.fileBytes);
  if (const Arrangement* arrangement = arrangementOf(*plan.model)) {
    EXPECT_GE(plan.totals.bytes + arrangement->mostOverhead(*plan.model), total);
  }
  return plan;
}

std::string ExportFixture::errorOf(const ModelPointer& model, const Recipe& recipe,
                                   Destination destination) {
  destination.path = folder_ / destination.path;
  try {
    Task task;
    exportModel(quantizer_, model, recipe, destination, task);
  } catch (const FileError& error) {
    return error.what();
  } catch (const SchemeError& error) {
    return error.what();
  }
  return "(no error)";
}

std::vector<float> ExportFixture::decodedOf(const ExportPlan& plan, std::size_t tensor) {
  const TensorInfo& info = plan.model->tensors()[tensor];
  if (!plan.results[tensor]->fit) return floatsOf(*plan.model, info.name);
  std::vector<float> values;
  Task task;
  quantizer_.reconstruct(plan.model, *plan.results[tensor], {0, info.elements()}, task,
                         [&](Range, std::span<const float>, std::span<const float> decoded) {
                           values.insert(values.end(), decoded.begin(), decoded.end());
                         });
  return values;
}

void ExportFixture::expectPlannedError(const ExportPlan& plan, std::size_t tensor,
                                       const std::vector<float>& values) {
  const std::string& name = plan.model->tensors()[tensor].name;
  const std::vector<float> originals = floatsOf(*plan.model, name);
  ASSERT_EQ(values.size(), originals.size()) << name;
  double squares = 0;
  float largest = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    squares += std::pow(static_cast<double>(originals[i]) - values[i], 2);
    largest = std::max(largest, std::abs(originals[i] - values[i]));
  }
  const Statistics& planned = plan.results[tensor]->statistics;
  EXPECT_NEAR(squares, planned.errorSquares, 1e-5 * squares) << name;
  EXPECT_EQ(largest, planned.maxError) << name;
}

void ExportFixture::expectPlannedValues(const ExportPlan& plan, const std::string& output) {
  const auto reopened = openModel(folder_ / output);
  ASSERT_EQ(reopened->tensors().size(), plan.results.size());
  std::vector<StoredTensor> written = contentsOf(reopened).tensors;
  for (const ResultPointer& result : plan.results) {
    const TensorInfo& tensor = plan.model->tensors()[result->tensor];
    if (result->fit) {
      StoredTensor& stored = written[result->tensor];
      EXPECT_EQ(stored.info.sourceShape(), tensor.sourceShape()) << tensor.name;
      turnLike(tensor, stored);
      expectPlannedError(plan, result->tensor,
                         quantscope::floatsOf(stored, {0, stored.info.elements()}));
    } else if (!tensor.dequantized) {
      const auto& opened = plan.model->source;
      const PreparedModel& source = opened ? *opened : *plan.model;
      EXPECT_EQ(readWhole(*reopened, tensor.name), readWhole(source, tensor.name)) << tensor.name;
    }
  }
}

}  // namespace quantscope::test
