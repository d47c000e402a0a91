#include "tests/engine/export/random_export.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <stdexcept>

#include "engine/model/float_conversion.h"
#include "engine/session/open_model.h"
#include "engine/targets/prepare.h"
#include "tests/engine/model/memory_model.h"
#include "tests/engine/readers/onnx/onnx_bytes.h"
#include "tests/engine/targets/gguf/decoder_folder.h"

namespace quantscope::test {
namespace {

namespace fs = std::filesystem;

MemoryTensor tensorOf(RandomCase& random, const std::string& name,
                      const std::vector<std::int64_t>& shape, DataType type) {
  std::vector<float> values = random.values(TensorInfo{.shape = shape}.elements());
  if (random.oneIn(60)) values[random.between(0, std::ssize(values) - 1)] = NAN;
  std::vector<std::byte> bytes(values.size() * bytesOf(type));
  convertFloats(DataType::F32, std::as_bytes(std::span(values)), type, bytes.data());
  return {name, type, shape, std::move(bytes)};
}

ModelPointer looseTensors(RandomCase& random, const Scheme& scheme, const fs::path& /*folder*/) {
  std::vector<MemoryTensor> tensors;
  for (std::int64_t i = random.between(1, 5); i > 0; --i) {
    const std::vector<std::int64_t> shape = random.shapeFor(scheme, 6000);
    const DataType type = random.oneOf(std::array{DataType::F32, DataType::F32, DataType::F16,
                                                  DataType::BF16, DataType::BF16, DataType::F64});
    random.note(fmt::format("w{} is {} [{}]", i, toString(type), fmt::join(shape, ", ")));
    tensors.push_back(tensorOf(random, fmt::format("w{}", i), shape, type));
  }
  return makeMemoryModel(std::move(tensors));
}

ModelPointer quantizedTensors(RandomCase& random, const Scheme& scheme, const fs::path& folder) {
  const Recipe earlier{random.scheme(), {}, true};
  random.note("quantized before as " + toString(earlier.defaultScheme));
  const fs::path path = folder / "source.safetensors";
  Quantizer quantizer({DeviceChoice::Cpu, 1});
  Task task;
  exportModel(quantizer, looseTensors(random, scheme, folder), earlier, {path, "", true}, task);
  return openModel(path);
}

ModelPointer decoderFolder(RandomCase& random, const Scheme& /*scheme*/, const fs::path& folder) {
  const bool isGpt2 = random.oneIn(4);
  DecoderFolder files = isGpt2 ? DecoderFolder::gpt2() : DecoderFolder::llama();
  const std::int64_t width =
      random.oneIn(2) ? 8 * random.between(1, 20) : 32 << random.between(0, 2);
  const std::int64_t inner = random.oneIn(2) ? random.size(300) : 32 << random.between(0, 3);
  files.config[isGpt2 ? "n_embd" : "hidden_size"] = std::to_string(width);
  files.config[isGpt2 ? "n_inner" : "intermediate_size"] = std::to_string(inner);
  files.type = random.oneOf(std::array{DataType::F32, DataType::F16, DataType::BF16});
  random.note(fmt::format("a {} {} of {} and {} channels", toString(files.type),
                          isGpt2 ? "GPT-2" : "Llama", width, inner));

  const std::map<std::int64_t, std::int64_t> extents{
      {8, 8}, {1, 1}, {32, isGpt2 ? 32 : width / 2}, {64, width}, {192, 3 * width}, {256, inner}};
  std::vector<MemoryTensor> tensors;
  for (auto [name, shape] : files.shapes) {
    for (std::int64_t& extent : shape) extent = extents.at(extent);
    tensors.push_back(tensorOf(random, name, shape, files.type));
  }
  create_directory(folder / "source");
  return files.save(folder / "source", tensors);
}

ModelPointer kerasFile(RandomCase& random, const Scheme& /*scheme*/, const fs::path& folder) {
  if (random.oneIn(3)) return openModel(dataPath("axes/plain.keras"));

  // This format has no checksum, so each kernel can get new values in its place.
  const fs::path sample = dataPath("axes/plain.h5");
  const ModelPointer original = openModel(sample);
  std::string bytes = readFile(sample);
  for (const TensorInfo& tensor : original->tensors()) {
    if (tensor.shape.size() < 2) continue;
    const std::vector<char> old = readWhole<char>(*original, tensor.name);
    const std::vector<float> values = random.values(tensor.elements());
    bytes.replace(bytes.find(old.data(), 0, old.size()), old.size(),
                  reinterpret_cast<const char*>(values.data()), old.size());
  }
  writeFile(folder / "source.h5", bytes);
  return openModel(folder / "source.h5");
}

ModelPointer boostedTrees(RandomCase& random, const Scheme& /*scheme*/,
                          const fs::path& /*folder*/) {
  return openModel(dataPath(random.oneOf(
      std::array{"samples/xgboost/regressor.json", "samples/xgboost/multiclass.ubj",
                 "variants/xgboost/dart.ubj", "variants/xgboost/vector_leaves.json"})));
}

ModelPointer onnxGraph(RandomCase& random, const fs::path& folder) {
  std::string graph;
  for (std::int64_t i = random.between(1, 5); i > 0; --i) {
    const std::string name = fmt::format("w{}", i);
    const std::string use = random.oneOf(std::array{"MatMul", "Gather", "Conv", "Add"});
    std::vector<std::int64_t> shape{random.size(40),
                                    random.oneIn(3) ? random.size(70) : 16 * random.size(16)};
    if (use == "MatMul") std::swap(shape[0], shape[1]);
    if (use == "Conv") shape.insert(shape.end(), {1, random.between(1, 3)});
    const DataType type = random.oneIn(3) ? DataType::F16 : DataType::F32;
    random.note(
        fmt::format("{} is {} [{}] for {}", name, toString(type), fmt::join(shape, ", "), use));
    const std::vector<std::byte> bytes = tensorOf(random, name, shape, type).bytes;
    graph +=
        wire::stored(name, type == DataType::F16 ? 10 : 1, shape,
                     wire::part(9, {reinterpret_cast<const char*>(bytes.data()), bytes.size()}));
    std::vector<std::string> inputs{"x", name};
    if (use == "Gather") std::swap(inputs[0], inputs[1]);
    graph += wire::node(use, inputs, fmt::format("y{}", i));
  }
  writeFile(folder / "source.onnx", wire::modelOf(graph, random.oneOf(std::array{11, 17, 21})));
  return openModel(folder / "source.onnx");
}

constexpr int kMostTries = 1000;

Scheme schemeFor(RandomCase& random, const Target& target) {
  for (int tries = 0; tries < kMostTries; ++tries) {
    Scheme scheme = random.scheme();
    if (target.refusal(scheme).empty()) return scheme;
  }
  throw std::logic_error("the target accepts no scheme");
}

ModelPointer modelFor(RandomCase& random, const Target& target, const Scheme& scheme,
                      const fs::path& folder) {
  if (target.name == "onnx") return onnxGraph(random, folder);
  constexpr std::array kMakers{looseTensors,  looseTensors, looseTensors, quantizedTensors,
                               decoderFolder, kerasFile,    boostedTrees};
  for (int tries = 0; tries < kMostTries; ++tries) {
    RandomCase own(random.between(0, INT32_MAX));
    ModelPointer model = random.oneOf(kMakers)(own, scheme, folder);
    if (!target.modelRefusal(model->catalogue()).empty()) continue;
    random.note(model->catalogue().path.string() + own.notes());
    return model;
  }
  throw std::logic_error("the target needs another kind of model");
}

}  // namespace

RandomExport::RandomExport(RandomCase& random, const Target& target, const fs::path& folder) {
  recipe.defaultScheme = schemeFor(random, target);
  recipe.all = !random.oneIn(3);
  random.note(fmt::format("{} as {}{}", toString(recipe.defaultScheme), target.name,
                          recipe.all ? ", all tensors" : ""));
  model = modelFor(random, target, *recipe.defaultScheme, folder);
  while (!target.oneScheme && random.oneIn(3)) {
    const std::string match = exactPattern(random.oneOf(model->tensors()).name);
    recipe.rules.push_back({match, random.oneIn(4) ? OptionalScheme() : schemeFor(random, target)});
    random.note(fmt::format("{} gets {}", match, toString(recipe.rules.back().scheme)));
  }

  Task task;
  const auto prepared = prepare(model, {std::string(target.name)}, task);
  const Arrangement* arrangement = arrangementOf(*prepared);
  destination.path = folder / "out";
  destination.path += arrangement ? arrangement->extension() : std::string(target.extension);
  destination.format = target.name;
  if (random.oneIn(2)) destination.shardBytes = random.between(1, 100'000);
}

WorkLimits randomBudgets(RandomCase& random) {
  const WorkLimits budgets{.residentBytes = random.oneIn(2) ? 1 << 24 : random.between(0, 60'000),
                           .slabBytes = random.size(1 << 20),
                           .stagingBytes = 1024 + random.size(1 << 18),
                           .batchWeights = 2048 + random.size(1 << 20),
                           .jobWeights = 256 + random.size(1 << 16),
                           .resultBytes = 1 << 24};
  random.note(fmt::format("budgets: resident {}, slab {}, staging {}, batch {}, job {}",
                          budgets.residentBytes, budgets.slabBytes, budgets.stagingBytes,
                          budgets.batchWeights, budgets.jobWeights));
  return budgets;
}

}  // namespace quantscope::test
