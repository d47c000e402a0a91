#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "engine/io/memory_source.h"
#include "engine/model/packed_words.h"
#include "engine/model/turn.h"
#include "engine/readers/quantized/conventions.h"
#include "engine/readers/quantized/foreign_planes.h"
#include "engine/readers/quantized/scaled_values.h"
#include "engine/text.h"

namespace quantscope {
namespace {

/// One layer, as the planes of `uintN` have it: each output's own row.
struct ZeroPointLayer {
  Matrix matrix;
  int bits = 0;
  Extent codes;
  Extent zeroPoints;
};

/// The variant of the layout that config.json names, under any of its keys.
std::string packingNamedIn(Checkpoint& checkpoint) {
  for (const char* key : {"checkpoint_format", "version", "format"}) {
    const auto name = checkpoint.settings().find(key);
    if (name != checkpoint.settings().end() && name->is_string())
      return lowerCased(name->get<std::string>());
  }
  return {};
}

[[noreturn]] void refusePacking(std::string_view method, const std::string& packing) {
  throw Undecodable(fmt::format("{}'s layout {} is not supported", method, inQuotes(packing)));
}

/// The first form of GPTQ stores each zero point less 1. GPTQModel takes that off the whole word,
/// so that a zero point of 0 borrows from the next, but at 3 bits off each field.
Extent zeroPointsOfFirstForm(const Extent& words, int bits) {
  if (bits == 3) {
    const Extent fields = fieldsOfStream(words, bits);
    return computed<std::uint8_t>(fields.size, [fields](std::int64_t first, auto out) {
      fields.read(first, std::as_writable_bytes(out));
      for (std::uint8_t& field : out) field = (field + 1) % 8;
    });
  }
  const std::uint32_t ones = UINT32_MAX / ((1U << bits) - 1);
  const auto add = [words, ones](std::int64_t first, std::span<std::uint32_t> out) {
    words.read(4 * first, std::as_writable_bytes(out));
    for (std::uint32_t& word : out) word += ones;
  };
  return fieldsOfStream(computed<std::uint32_t>(words.size / 4, add), bits);
}

ZeroPointLayer gptqLayerOf(Checkpoint& checkpoint, const StoredTensor& codes,
                           const StoredTensor& zeros) {
  const std::string packing = packingNamedIn(checkpoint);
  if (!packing.empty() && packing != "gptq" && packing != "gptq_v2") refusePacking("GPTQ", packing);
  const auto [words, outputs] = Matrix{codes.info.shape[0], codes.info.shape[1]};
  const std::int64_t bits = 32 * zeros.info.shape[1] / outputs;
  if (32 * zeros.info.shape[1] % outputs != 0) refuse(zeros);
  if (bits != 2 && bits != 3 && bits != 4 && bits != 8)
    throw Undecodable(fmt::format("GPTQ's codes of {} bits are not supported", bits));
  if (32 * words % bits != 0) refuse(codes);

  const auto width = static_cast<int>(bits);
  const Extent zeroPoints = packing == "gptq_v2" ? fieldsOfStream(zeros.values, width)
                                                 : zeroPointsOfFirstForm(zeros.values, width);
  return {{outputs, 32 * words / bits},
          width,
          transposedElements(codes.values, 4, {words, outputs}),
          transposedElements(zeroPoints, 1, {zeros.info.shape[0], outputs})};
}

ZeroPointLayer awqLayerOf(const StoredTensor& codes, const StoredTensor& zeros) {
  if (zeros.info.shape[1] != codes.info.shape[1]) refuse(zeros);
  const Matrix matrix{8 * codes.info.shape[1], codes.info.shape[0]};
  return {matrix, 4, streamOfFields(fieldsOfAwqWords(codes.values, matrix), 4),
          fieldsOfAwqWords(zeros.values, {matrix.rows, zeros.info.shape[0]})};
}

/// In Falcon, StarCoder and others, AWQ multiplies the columns of an MLP's second layer, and its
/// runtime divides the activation by as much. Without that runtime, the weight is not the layer's.
void requirePlainInputs(const Checkpoint& checkpoint, const std::string& module,
                        std::int64_t inputs) {
  for (const char* divisors : {"act.scales", "gelu_impl.scales"}) {
    const std::string name = module.substr(0, module.rfind('.') + 1) + divisors;
    const StoredTensor* found = checkpoint.find(name);
    if (found != nullptr && found->info.elements() == inputs)
      throw Undecodable("AWQ divides its inputs by " + inQuotes(name));
  }
}

/// The last group may be short, and then only config.json tells the size of the others.
std::int64_t groupSizeOf(Checkpoint& checkpoint, std::int64_t inputs, const StoredTensor& scales) {
  const std::int64_t groups = scales.info.shape[0];
  for (const DeclaredQuantization& declared : checkpoint.declared()) {
    const std::int64_t size = declared.tileColumns;
    if (size > 0 && ceilDiv(inputs, size) == groups) return std::min(size, inputs);
  }
  if (inputs % groups != 0) refuse(scales);
  return inputs / groups;
}

/// Whether each input is in the group of its neighbours, as it is without act-order.
bool keepsNeighbours(const StoredTensor& groupOfInput, std::int64_t inputs, std::int64_t size) {
  requireArray(groupOfInput, DataType::I32, inputs);
  if (inputs > kMostGroupedInputs)
    throw Undecodable(fmt::format("its g_idx has more than {} inputs", kMostGroupedInputs));
  bool inOrder = true;
  std::int64_t input = 0;
  for (const std::int32_t group : elementsOf<std::int32_t>(groupOfInput.values, 0, inputs)) {
    if (group < 0 || group >= ceilDiv(inputs, size))
      throw Undecodable(inQuotes(groupOfInput.info.name) + " names a group that does not exist");
    inOrder &= group == input++ / size;
  }
  return inOrder;
}

Extent floatsOfFields(Extent fields) {
  const std::int64_t count = fields.size;
  return computed<float>(count, [fields = std::move(fields)](std::int64_t first, auto out) {
    std::ranges::copy(elementsOf<std::uint8_t>(fields, first, std::ssize(out)), out.begin());
  });
}

}  // namespace

void joinGptqOrAwq(Checkpoint& checkpoint, StoredTensor& codes, StoredTensor& zeros) {
  const std::string module = codes.info.name.substr(0, codes.info.name.rfind('.'));
  if (checkpoint.find(module + ".weight") != nullptr)
    throw Undecodable(inQuotes(module + ".weight") + " exists as well");
  if (const std::string packing = packingNamedIn(checkpoint);
      checkpoint.method() == "awq" && !packing.empty() && packing != "gemm") {
    refusePacking("AWQ", packing);
  }
  for (const StoredTensor* words : {&codes, &zeros}) {
    const TensorInfo& info = words->info;
    if (info.type != DataType::I32 || info.shape.size() != 2 || info.elements() == 0)
      refuse(*words);
  }
  StoredTensor& scales = checkpoint.require(module + ".scales");
  const DataType scaleType = scales.info.type;
  if (scales.info.shape.size() != 2 || scaleOptionOf(scaleType).empty()) refuse(scales);

  const bool isAwq = checkpoint.method().empty() ? scales.info.shape[1] != codes.info.shape[1]
                                                 : checkpoint.method() == "awq";
  const ZeroPointLayer layer =
      isAwq ? awqLayerOf(codes, zeros) : gptqLayerOf(checkpoint, codes, zeros);
  const auto [outputs, inputs] = layer.matrix;
  const std::int64_t groups = zeros.info.shape[0];
  if (scales.info.shape != std::vector{groups, outputs}) refuse(scales);
  if (inputs * layer.bits % 8 != 0) refuse(codes);
  requirePlainInputs(checkpoint, module, inputs);
  const std::int64_t size = groupSizeOf(checkpoint, inputs, scales);
  const Extent scalesByRow =
      transposedElements(scales.values, bytesOf(scaleType), {groups, outputs});

  TensorInfo info{.name = module + ".weight", .shape = {outputs, inputs}};
  StoredTensor* groupOfInput = checkpoint.find(module + ".g_idx");
  const bool inOrder = groupOfInput == nullptr || keepsNeighbours(*groupOfInput, inputs, size);
  const std::string scheme =
      fmt::format("uint{}:{}:{}", layer.bits, groups == 1 ? "row" : fmt::format("b{}", size),
                  scaleOptionOf(scaleType));
  const auto pack = [&](const Extent& stream) {
    return packedAs(scheme, info,
                    {{"codes", stream}, {"scales", scalesByRow}, {"zero_points", layer.zeroPoints}},
                    scaleType);
  };
  std::optional<StoredTensor> joined = inOrder ? pack(layer.codes) : std::nullopt;
  if (joined) {
    joined->info.packed->outputsFirst = true;
  } else {
    ScaledCodes scaled{.shape = info.shape,
                       .tile = {1, size},
                       .codes = floatsOfFields(fieldsOfStream(layer.codes, layer.bits)),
                       .scales = floatsOf({scales.info, scalesByRow}),
                       .zeroPoints = floatsOfFields(layer.zeroPoints),
                       .folder = checkpoint.folder()};
    if (!inOrder) {
      scaled.columnTiles = groupOfInput->values;
      info.actOrder = actOrderOf(groupOfInput->values, size, layer.codes, layer.bits, pack);
    }
    info.typeName = fmt::format("{} uint{}", inOrder ? "scaled" : "act-order", layer.bits);
    info.dequantized = true;
    joined = StoredTensor{std::move(info), scaledValues(std::move(scaled))};
    // Without planes, it must be as GPT-2's Conv1D has its weight.
    const ModelConfig* config = checkpoint.config();
    if (config != nullptr && config->modelType == "gpt2") transpose(*joined);
  }
  checkpoint.replace({&codes, &zeros, &scales, groupOfInput}, std::move(*joined));
}

}  // namespace quantscope
