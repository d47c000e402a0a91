#include "engine/model/manifest.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "engine/errors.h"
#include "engine/io/json_fields.h"
#include "engine/io/json_file.h"
#include "engine/model/contents.h"
#include "engine/model/turn.h"
#include "engine/text.h"
#include "kernels/platform/stop_point.h"
#include "kernels/schemes/codebook.h"

namespace quantscope {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

Json describe(const Scheme& scheme) {
  Json description{{"bits", scheme.type->bits}};
  for (const float level : levelsOf(scheme)) description["levels"].push_back(level);
  if (scheme.has(Flag::Nested)) {
    for (const float level : nestedScaleMap()) description["scale_levels"].push_back(level);
  }
  return description;
}

Json describe(const StoredError& error) {
  // JSON has no NaN or Inf.
  if (!std::isfinite(error.mse + error.maxAbsError + error.cosineSimilarity)) return nullptr;
  return {{"mse", error.mse},
          {"sqnr_db", error.sqnrDb ? Json(*error.sqnrDb) : Json()},
          {"max_abs_error", error.maxAbsError},
          {"cosine_similarity", error.cosineSimilarity}};
}

Json describe(const Manifest::Entry& entry) {
  const TensorInfo& tensor = entry.tensor;
  Json object{{"name", tensor.name}, {"shape", tensor.sourceShape()}};
  if (tensor.turn) object["turn"] = {{"axes", tensor.turn->axes}, {"shape", tensor.turn->shape}};
  if (tensor.turned) object["turned"] = true;
  if (!tensor.tiedTo.empty()) object["tied_to"] = tensor.tiedTo;
  if (!tensor.channelsFirst) object["channels_first"] = false;
  if (const Label& label = tensor.label; !label.part.empty()) {
    object["label"] = {{"layer", label.layer}, {"class", label.layerClass}, {"part", label.part}};
  }
  if (!tensor.packed) {
    object["dtype"] = tensor.typeName;
    object["array"] = entry.arrays.at(0);
    return object;
  }
  const PackedForm& packed = *tensor.packed;
  const Layout layout(packed.scheme, packed.matrix);
  object["dtype"] = toString(packed.originalType);
  object["scheme"] = toString(packed.scheme);
  object["rows"] = packed.matrix.rows;
  object["columns"] = packed.matrix.columns;
  object["block_size"] = layout.blockSize();
  for (std::size_t plane = 0; plane < layout.planes().size(); ++plane) {
    object["planes"][std::string(layout.planes()[plane].name)] = entry.arrays.at(plane);
  }
  object["error"] = packed.error ? describe(*packed.error) : Json();
  return object;
}

/// Each scheme of the file by its spelling there. What the file says of it must be what we know.
std::map<std::string, Scheme> parseSchemes(const Json& descriptions, const fs::path& file) {
  std::map<std::string, Scheme> schemes;
  for (const auto& [text, description] : descriptions.items()) {
    try {
      schemes[text] = parseScheme(text);
    } catch (const SchemeError&) {
      throw FileError(file, fmt::format("uses the scheme {}, which this version of Quantscope "
                                        "does not know; update Quantscope",
                                        inQuotes(text)));
    }
    const JsonFields fields(description, file, "scheme " + inQuotes(text));
    if (!schemes[text].type->candidates.empty()) fields.fail("is a choice, and has no bytes");
    const Json known = describe(schemes[text]);
    for (const auto& [key, value] : known.items()) {
      if (!description.contains(key) || description[key] != value) {
        fields.fail(fmt::format("does not have that scheme's '{}'", key));
      }
    }
  }
  return schemes;
}

StoredError parseError(const JsonFields& fields) {
  StoredError error{.mse = fields.number("mse"),
                    .maxAbsError = fields.number("max_abs_error"),
                    .cosineSimilarity = fields.number("cosine_similarity")};
  if (fields.has("sqnr_db")) error.sqnrDb = fields.number("sqnr_db");
  return error;
}

Matrix parseMatrix(const JsonFields& fields, const Scheme& scheme, std::int64_t elements) {
  const std::int64_t shape[] = {fields.count("rows"), fields.count("columns")};
  const Matrix matrix{shape[0], shape[1]};
  if (elements == 0 || matrix.rows == 0 || elements % matrix.rows != 0 ||
      elements / matrix.rows != matrix.columns || matrixOf(scheme, shape, true) != matrix ||
      !adaptToShape(scheme, shape, true).reason.empty()) {
    fields.fail("has rows and columns that do not fit its shape and scheme");
  }
  return matrix;
}

Manifest::Entry parseEntry(const Json& object, const std::map<std::string, Scheme>& schemes,
                           const fs::path& file) {
  Manifest::Entry entry;
  TensorInfo& tensor = entry.tensor;
  tensor.name = JsonFields(object, file, "a tensor in its manifest").text("name");
  const std::string owner = "tensor " + inQuotes(tensor.name);
  const JsonFields fields(object, file, owner);
  tensor.shape = fields.counts("shape");
  checkShape(tensor, file);
  tensor.channelsFirst = !fields.has("channels_first") || fields.flag("channels_first");
  if (fields.has("label")) {
    const JsonFields label(fields.object("label"), file, "the label of " + owner);
    tensor.label = {label.text("layer"), label.text("class"), label.text("part")};
  }
  if (fields.has("turn")) {
    const JsonFields turn(fields.object("turn"), file, "the turn of " + owner);
    tensor.turn = {tensor.shape, turn.counts("axes"), turn.counts("shape")};
    if (!isValid(*tensor.turn)) turn.fail("does not fit the tensor's shape");
  }
  if (fields.has("turned") && fields.flag("turned")) {
    if (!tensor.turn || !fields.has("scheme")) fields.fail("is turned without a turn or a scheme");
    tensor.turned = true;
    tensor.shape = tensor.turn->shape;
    tensor.rearranged = "transposed";
  }
  if (fields.has("tied_to")) tensor.tiedTo = fields.text("tied_to");
  const DataType type = dataTypeNamed(fields.text("dtype")).value_or(DataType::Other);
  if (!fields.has("scheme")) {
    tensor.type = type;
    tensor.typeName = fields.text("dtype");
    entry.arrays.push_back(fields.text("array"));
    return entry;
  }

  const auto scheme = schemes.find(fields.text("scheme"));
  if (scheme == schemes.end()) fields.fail("has a scheme that the manifest does not describe");
  PackedForm packed{scheme->second, parseMatrix(fields, scheme->second, tensor.elements()), type};
  if (fields.has("error")) {
    packed.error = parseError(JsonFields(fields.object("error"), file, "the error of " + owner));
  }
  const Layout layout(packed.scheme, packed.matrix);
  if (fields.count("block_size") != layout.blockSize()) {
    fields.fail("has another block size than its scheme");
  }
  const JsonFields planes(fields.object("planes"), file, "the list of planes of " + owner);
  for (const Plane& plane : layout.planes()) {
    entry.arrays.push_back(planes.text(std::string(plane.name).c_str()));
  }
  tensor.type = DataType::F32;
  tensor.typeName = toString(packed.scheme);
  tensor.packed = packed;
  return entry;
}

}  // namespace

std::string writeManifest(const Manifest& manifest, const fs::path& file) {
  Json schemes = Json::object();
  Json tensors = Json::array();
  for (const Manifest::Entry& entry : manifest.entries) {
    tensors.push_back(describe(entry));
    if (!entry.tensor.packed) continue;
    Json& description = schemes[toString(entry.tensor.packed->scheme)];
    if (description.is_null()) description = describe(entry.tensor.packed->scheme);
  }
  // Without these, the first release reads the file rightly.
  const bool needsVersion2 = std::ranges::any_of(manifest.entries, [](const auto& entry) {
    return entry.tensor.turned || !entry.tensor.tiedTo.empty();
  });
  Json root{{"version", needsVersion2 ? 2 : 1}, {"metadata", manifest.metadata}};
  root["schemes"] = std::move(schemes);
  root["tensors"] = std::move(tensors);
  return dumpJson(root, file);
}

Manifest parseManifest(std::string_view text, const fs::path& file) {
  const Json root = parseJson(text, file, "its manifest");
  const JsonFields fields(root, file, "its manifest");
  const std::int64_t version = fields.count("version");
  if (version > kContainerVersion) {
    throw FileError(file, fmt::format("is a container of version {}, and this Quantscope reads up "
                                      "to version {}; update Quantscope",
                                      version, kContainerVersion));
  }
  if (version < 1) fields.fail("has version 0");

  Manifest manifest;
  for (const auto& [key, value] : fields.object("metadata").items()) {
    if (!value.is_string()) fields.fail("needs a string for the metadata " + inQuotes(key));
    manifest.metadata[key] = value.get<std::string>();
  }
  const std::map<std::string, Scheme> schemes = parseSchemes(fields.object("schemes"), file);
  const Json& tensors = fields.list("tensors");
  checkTensorCount(tensors.size(), file);
  manifest.entries.reserve(tensors.size());
  for (const Json& tensor : tensors) {
    stopPoint();
    manifest.entries.push_back(parseEntry(tensor, schemes, file));
  }
  return manifest;
}

DataType dataTypeOf(PlaneType type) {
  switch (type) {
    case PlaneType::U8:
      return DataType::U8;
    case PlaneType::U32:
      return DataType::U32;
    case PlaneType::F16:
      return DataType::F16;
    case PlaneType::BF16:
      return DataType::BF16;
    case PlaneType::F32:
      return DataType::F32;
  }
  throw std::logic_error("unknown plane type");
}

}  // namespace quantscope
