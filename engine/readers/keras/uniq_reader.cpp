#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "engine/errors.h"
#include "engine/io/json_fields.h"
#include "engine/io/json_file.h"
#include "engine/io/views.h"
#include "engine/io/zip_archive.h"
#include "engine/platform/encoding.h"
#include "engine/readers/formats.h"
#include "engine/readers/keras/keras_axes.h"
#include "engine/readers/keras/keras_layer.h"
#include "engine/readers/quantized/foreign_planes.h"
#include "engine/text.h"

namespace quantscope {
namespace {

namespace fs = std::filesystem;

struct UniqSettings {
  std::int64_t bits = 0;
  std::int64_t blockSize = 0;
};

UniqSettings readSettings(const ZipArchive& archive) {
  const nlohmann::json root =
      parseJson(toUtf8(archive.text("quant.json")).value_or(""), archive.path(), "its quant.json");
  const JsonFields fields(root, archive.path(), "its quant.json");
  if (fields.has("source") && fields.text("source") == "xgb") {
    throw FileError(
        archive.path(),
        "is a Uni-Quant archive of an XGBoost model, which is a Python pickle and is not "
        "opened; its leaves are unchanged, so open the original .json model");
  }
  const auto number = [&](const char* key) -> std::int64_t {
    if (!fields.has(key) || !root[key].is_string()) return fields.count(key);
    return parseNumber<std::int64_t>(fields.text(key)).value_or(0);
  };
  const UniqSettings settings{number("quant_size"), number("pack_size")};
  if (settings.bits != 4 && settings.bits != 8) fields.fail("needs 4 or 8 for 'quant_size'");
  if (settings.blockSize < 2 || settings.blockSize % 2 != 0) {
    fields.fail("needs an even number for 'pack_size'");
  }
  return settings;
}

std::int64_t storedBytesOf(const TensorInfo& tensor, const UniqSettings& settings) {
  const std::int64_t width = tensor.shape.back();
  if (width < settings.blockSize) return 4 * tensor.elements();
  const std::int64_t rowBytes =
      4 * ceilDiv(width, settings.blockSize) + ceilDiv(width * settings.bits, 8);
  return tensor.elements() / width * rowBytes;
}

/// The archive stores no names, shapes or offsets: all follow from the layers.
std::vector<TensorInfo> describeWeights(const std::vector<KerasLayer>& layers,
                                        const fs::path& file) {
  std::vector<TensorInfo> tensors;
  std::map<std::string, int> uses;  // Only within one model are names unique.
  for (const KerasLayer& layer : layers) {
    const int use = ++uses[layer.name];
    const std::string stem = use == 1 ? layer.name : fmt::format("{}~{}", layer.name, use);
    for (KerasWeight& weight : weightsOf(layer)) {
      TensorInfo tensor{.name = fmt::format("{}/{}", stem, weight.part),
                        .shape = std::move(weight.shape),
                        .channelsFirst = false,
                        .label = {layer.name, layer.className, std::string(weight.part)}};
      if (std::ranges::any_of(tensor.shape, [](std::int64_t length) { return length <= 0; })) {
        throw FileError(file,
                        fmt::format("its model.json does not tell the shape of {}; Keras "
                                    "records it from version 2.13 on, once the model is built",
                                    inQuotes(tensor.name)));
      }
      checkShape(tensor, file);
      tensor.turn = turnOfKerasWeight(tensor);
      tensors.push_back(std::move(tensor));
      checkTensorCount(tensors.size(), file);
    }
  }
  return tensors;
}

[[noreturn]] void failOnSurplus(const std::vector<KerasLayer>& layers, std::int64_t bytes,
                                const fs::path& file) {
  std::set<std::string> classes;
  for (const KerasLayer& layer : layers) {
    if (layer.known == nullptr && layer.className != "InputLayer") classes.insert(layer.className);
  }
  const std::string list = fmt::to_string(fmt::join(classes, ", "));
  throw FileError(file,
                  fmt::format("has {} bytes of weights that no known layer accounts for{}; open "
                              "the original Keras model",
                              bytes, list.empty() ? "" : ", probably of one of " + inQuotes(list)));
}

/// Keras 2 lists a nested model's moving statistics after all its other weights.
void refuseUnknownOrder(const std::vector<KerasLayer>& layers, std::string_view model,
                        const fs::path& file) {
  const auto isNestedStatistic = [](const KerasLayer& layer) {
    return layer.nested && layer.className == "BatchNormalization";
  };
  if (model.find(R"("keras_version": "2.)") != std::string_view::npos &&
      std::ranges::any_of(layers, isNestedStatistic)) {
    throw FileError(file,
                    "holds a nested model of Keras 2, whose order of weights cannot be told; open "
                    "the original Keras model");
  }
}

StoredTensor locate(TensorInfo info, Extent bytes, const UniqSettings& settings) {
  if (info.shape.back() < settings.blockSize) {
    info.typeName = toString(info.type);
    return {std::move(info), byteSwapped(std::move(bytes), 4)};
  }
  const std::string scheme = fmt::format("uniquant{}:b{}", settings.bits, settings.blockSize);
  if (auto packed = packedAs(scheme, info, {{"blocks", bytes}})) return std::move(*packed);
  info.type = DataType::Other;
  info.typeName = scheme;
  info.note = "its block size cannot be decoded; its bytes are carried along";
  return {std::move(info), std::move(bytes)};
}

}  // namespace

bool probeUniq(const ZipArchive& archive) {
  return archive.contains("quant.json") && archive.contains("quant.bin");
}

Contents openUniq(const ZipArchive& archive) {
  const fs::path& file = archive.path();
  const UniqSettings settings = readSettings(archive);
  if (!archive.contains("model.json")) throw FileError(file, "is damaged: it lacks model.json");
  const std::string model = archive.text("model.json");
  const std::vector<KerasLayer> layers = parseKerasLayers(model, file);
  refuseUnknownOrder(layers, model, file);

  Contents contents{.format = "uniq", .files = {file}};
  Extent rest = archive.member("quant.bin");
  for (TensorInfo& tensor : describeWeights(layers, file)) {
    const std::int64_t size = storedBytesOf(tensor, settings);
    if (size > rest.size) {
      throw FileError(file, fmt::format("is damaged: its quant.bin is truncated within {}",
                                        inQuotes(tensor.name)));
    }
    tensor.storedBytes = size;
    contents.tensors.push_back(
        locate(std::move(tensor), {rest.source, rest.offset, size}, settings));
    rest.offset += size;
    rest.size -= size;
  }
  if (rest.size > 0) failOnSurplus(layers, rest.size, file);
  return contents;
}

}  // namespace quantscope
