#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "engine/errors.h"
#include "engine/io/json_fields.h"
#include "engine/io/json_file.h"
#include "engine/io/limits.h"
#include "engine/io/memory_source.h"
#include "engine/readers/quantized/conventions.h"
#include "engine/readers/quantized/foreign_planes.h"
#include "engine/readers/quantized/scaled_values.h"
#include "engine/text.h"
#include "kernels/schemes/codebook.h"

namespace quantscope {
namespace {

constexpr std::int64_t kMapEntries = 256;
constexpr std::int64_t kUsualGroupSize = 256;

struct QuantState {
  TensorInfo weight;
  DataType originalType = DataType::F32;
  std::string scheme;
  std::int64_t blocks = 0;
  std::int64_t groupSize = 0;  ///< Scales that share one of their own. Zero unless nested.
  float scaleOffset = 0;
};

QuantState parseState(const StoredTensor& state, const std::string& weightName) {
  constexpr std::int64_t kLongestState = 4096;
  if (state.info.type != DataType::U8 || state.values.size > kLongestState) refuse(state);
  const std::string text = state.values.text();
  try {
    const std::filesystem::path nowhere;
    const nlohmann::json root = parseJson(text, nowhere, "");
    const JsonFields fields(root, nowhere, "");
    QuantState parsed{.weight = {.name = weightName, .shape = fields.counts("shape")}};
    checkShape(parsed.weight, nowhere);
    parsed.originalType = dataTypeNamed(fields.text("dtype")).value_or(DataType::F32);
    const std::string& type = fields.text("quant_type");
    const std::int64_t blockSize = fields.count("blocksize");
    if ((type != "nf4" && type != "fp4") || blockSize == 0 || blockSize > limits::kElements) {
      fields.fail("");
    }
    parsed.scheme = fmt::format("{}:b{}", type, blockSize);
    parsed.blocks = ceilDiv(parsed.weight.elements(), blockSize);
    if (fields.has("nested_blocksize")) {
      parsed.groupSize = fields.count("nested_blocksize");
      parsed.scaleOffset = static_cast<float>(fields.number("nested_offset"));
      if (parsed.groupSize == 0 || parsed.groupSize > limits::kElements) fields.fail("");
    }
    return parsed;
  } catch (const FileError&) {
    throw Undecodable(inQuotes(state.info.name) + " is damaged");
  }
}

/// The scales as float32, for a nesting that differs from that of our scheme.
Extent expandedScales(const QuantState& state, Extent indices, Extent groupScales, Extent map) {
  return computed<float>(
      state.blocks, [indices = std::move(indices), groupScales = std::move(groupScales),
                     map = std::move(map), groupSize = state.groupSize,
                     offset = state.scaleOffset](std::int64_t first, std::span<float> out) {
        const std::int64_t firstGroup = first / groupSize;
        const auto levels = elementsOf<float>(map, 0, kMapEntries);
        const auto groups = elementsOf<float>(
            groupScales, firstGroup, ceilDiv(first + std::ssize(out), groupSize) - firstGroup);
        const auto codes = elementsOf<std::uint8_t>(indices, first, std::ssize(out));
        for (std::int64_t i = 0; i < std::ssize(out); ++i) {
          out[i] = levels[codes[i]] * groups[(first + i) / groupSize - firstGroup] + offset;
        }
      });
}

}  // namespace

void joinBitsandbytes(Checkpoint& checkpoint, StoredTensor& codes, StoredTensor& state) {
  const std::string name = codes.info.name;
  const QuantState parsed = parseState(state, name);
  if (codes.values.size != ceilDiv(parsed.weight.elements(), 2)) refuse(codes);
  StoredTensor& scales = checkpoint.require(name + ".absmax");
  requireArray(scales, parsed.groupSize > 0 ? DataType::U8 : DataType::F32, parsed.blocks);

  // The library takes the levels from the type's name and ignores `quant_map`.
  std::vector<StoredTensor*> parts{&codes, &state, &scales, checkpoint.find(name + ".quant_map")};
  std::string scheme = parsed.scheme;
  std::map<std::string_view, Extent> planes{{"codes", codes.values}, {"scales", scales.values}};
  if (parsed.groupSize > 0) {
    StoredTensor& groupScales = checkpoint.require(name + ".nested_absmax");
    StoredTensor& map = checkpoint.require(name + ".nested_quant_map");
    requireArray(groupScales, DataType::F32, ceilDiv(parsed.blocks, parsed.groupSize));
    requireArray(map, DataType::F32, kMapEntries);
    parts.insert(parts.end(), {&groupScales, &map});
    if (parsed.groupSize == kUsualGroupSize &&
        std::ranges::equal(elementsOf<float>(map.values, 0, kMapEntries), nestedScaleMap())) {
      scheme += ":nested";
      planes["group_scales"] = groupScales.values;
      planes["scale_offset"] = computed<float>(
          1,
          [offset = parsed.scaleOffset](std::int64_t, std::span<float> out) { out[0] = offset; });
    } else {
      planes["scales"] = expandedScales(parsed, scales.values, groupScales.values, map.values);
    }
  }
  std::optional<StoredTensor> packed = packedAs(scheme, parsed.weight, planes, parsed.originalType);
  if (!packed) throw Undecodable("there is no scheme " + scheme);
  packed->info.packed->outputsFirst = true;
  checkpoint.replace(parts, std::move(*packed));
}

void joinBitsandbytesInt8(Checkpoint& checkpoint, StoredTensor& codes, StoredTensor& maxima) {
  if (codes.info.type != DataType::I8 || codes.info.shape.size() != 2) refuse(codes);
  requireArray(maxima, DataType::F32, codes.info.shape[0]);
  // Early releases could save the tiles of one generation of GPUs. Zero stands for plain rows.
  StoredTensor* order = checkpoint.find(codes.info.name + "_format");
  if (order != nullptr) {
    if (order->info.elements() != 1) refuse(*order);
    if (order->values.text().find_first_not_of('\0') != std::string::npos)
      throw Undecodable("8-bit bitsandbytes in a GPU's own order of tiles is not supported");
  }
  const auto steps = [rows = maxima.values](std::int64_t first, std::span<float> out) {
    rows.read(first * std::int64_t{sizeof(float)}, std::as_writable_bytes(out));
    for (float& value : out) value /= 127;
  };
  std::optional<StoredTensor> packed =
      packedAs("int8:row:scale=f32", {.name = codes.info.name, .shape = codes.info.shape},
               {{"codes", withSignsFlipped(codes.values)},
                {"scales", computed<float>(maxima.info.elements(), steps)}},
               DataType::F16);
  if (!packed) refuse(codes);
  packed->info.packed->outputsFirst = true;
  checkpoint.replace({&codes, &maxima, order}, std::move(*packed));
}

}  // namespace quantscope
