#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "engine/architecture/hyperparameters.h"
#include "engine/architecture/place.h"
#include "engine/io/memory_source.h"
#include "engine/model/packed_tensor.h"
#include "engine/readers/quantized/conventions.h"
#include "engine/text.h"
#include "kernels/families/trellis/trellis.h"

namespace quantscope {
namespace {

int trellisBitsOf(const StoredTensor& rings) {
  constexpr std::int64_t kTilesOfSquare = trellis::kRotation / trellis::kSide;
  const std::vector<std::int64_t>& shape = rings.info.shape;
  if (rings.info.type != DataType::I16 || shape.size() != 3 || shape[0] % kTilesOfSquare != 0 ||
      shape[1] % kTilesOfSquare != 0 ||
      shape[2] > std::int64_t{trellis::kSide} * trellis::kMostBits) {
    refuse(rings);
  }
  if (shape[2] % trellis::kSide == 0) return static_cast<int>(shape[2] / trellis::kSide);
  throw Undecodable(fmt::format("EXL3 at {} bits is not supported, but only whole rates",
                                static_cast<double>(shape[2]) / trellis::kSide));
}

/// `suh` or `svh`, or what the older `su` or `sv` stand for. The tensor is added to `parts`.
Extent halfScalesOf(Checkpoint& checkpoint, const std::string& olderName, std::int64_t count,
                    std::vector<StoredTensor*>& parts) {
  StoredTensor* signs = checkpoint.find(olderName);
  if (signs == nullptr || checkpoint.find(olderName + 'h') != nullptr) {
    StoredTensor& scales = checkpoint.require(olderName + 'h');
    requireArray(scales, DataType::F16, count);
    parts.insert(parts.end(), {&scales, signs});
    return scales.values;
  }
  requireArray(*signs, DataType::I16, count / 16);
  parts.push_back(signs);
  return computed<std::uint16_t>(count, [bits = signs->values](std::int64_t first, auto out) {
    const auto bytes = elementsOf<std::uint8_t>(bits, 0, bits.size);
    for (std::uint16_t& half : out) {
      half = floatToHalf((bytes[first / 8] >> first % 8 & 1) != 0 ? -1 : 1);
      ++first;
    }
  });
}

std::uint32_t multiplierOf(Checkpoint& checkpoint, const std::string& module,
                           std::vector<StoredTensor*>& parts) {
  StoredTensor* mcg = checkpoint.find(module + ".mcg");
  StoredTensor* mul1 = checkpoint.find(module + ".mul1");
  if (mcg && mul1) throw Undecodable("it names two codebooks, mcg and mul1");
  StoredTensor* marker = mcg ? mcg : mul1;
  if (marker == nullptr) return trellis::k3Inst;
  if (marker->values.size != 4) refuse(*marker);
  const std::uint32_t multiplier = elementsOf<std::uint32_t>(marker->values, 0, 1).front();
  if (multiplier != (mcg ? trellis::kMcg : trellis::kMul1)) {
    throw Undecodable(fmt::format("{} holds {:#010x}, which is not that codebook's multiplier",
                                  inQuotes(marker->info.name), multiplier));
  }
  parts.push_back(marker);
  return multiplier;
}

/// What the config says of a layer's outputs and inputs. Zero where it does not.
Matrix declaredMatrixOf(const ModelConfig* config, const std::string& name) {
  if (config == nullptr) return {};
  const nlohmann::json settings = decoderSettingsOf(*config->values);
  const auto count = [&](const char* key, std::int64_t otherwise = 0) -> std::int64_t {
    const auto found = settings.find(key);
    const bool usable =
        found != settings.end() && found->is_number_integer() && *found > 0 && *found < 1 << 30;
    return usable ? found->get<std::int64_t>() : otherwise;
  };
  const Place place = placeOf(name);
  const std::int64_t hidden = count("hidden_size");
  const std::int64_t heads = count("num_attention_heads", 1);
  const std::int64_t headSize = count("head_dim", hidden / heads);
  std::int64_t inner = count("intermediate_size");
  if (place.inExperts) inner = count("moe_intermediate_size", inner);
  switch (place.role) {
    case LayerRole::Query:
      return {heads * headSize, hidden};
    case LayerRole::Key:
    case LayerRole::Value:
      return {count("num_key_value_heads", heads) * headSize, hidden};
    case LayerRole::AttentionOutput:
      return {hidden, heads * headSize};
    case LayerRole::Gate:
    case LayerRole::Up:
      return {inner, hidden};
    case LayerRole::Down:
      return {hidden, inner};
    case LayerRole::Head:
      return {count("vocab_size"), hidden};
    default:
      return {};
  }
}

/// The file has only padded sizes. Without the config's word, scales of zero tell the padding.
std::int64_t unpadded(std::int64_t declared, const Extent& scales) {
  const std::int64_t padded = scales.size / 2;
  if (roundUp(declared, trellis::kRotation) == padded) return declared;
  const std::int64_t start = padded - trellis::kRotation;
  auto last = elementsOf<std::uint16_t>(scales, start, trellis::kRotation);
  while (!last.empty() && halfToFloat(last.back()) == 0) last.pop_back();
  return last.empty() ? padded : start + std::ssize(last);
}

}  // namespace

void joinExl3(Checkpoint& checkpoint, StoredTensor& rings, StoredTensor& /*marked*/) {
  const std::string module = rings.info.name.substr(0, rings.info.name.rfind('.'));
  TensorInfo info{.name = module + ".weight"};
  if (checkpoint.find(info.name)) throw Undecodable(inQuotes(info.name) + " is there too");
  const Scheme scheme = parseScheme(fmt::format("trellis{}", trellisBitsOf(rings)));
  const Matrix padded{rings.info.shape[1] * trellis::kSide, rings.info.shape[0] * trellis::kSide};

  std::vector<StoredTensor*> parts{&rings};
  const Extent inputScales = halfScalesOf(checkpoint, module + ".su", padded.columns, parts);
  const Extent outputScales = halfScalesOf(checkpoint, module + ".sv", padded.rows, parts);
  const Extent multiplier = inMemory(std::vector{multiplierOf(checkpoint, module, parts)});

  const Matrix declared = declaredMatrixOf(checkpoint.config(), info.name);
  Matrix matrix{unpadded(declared.rows, outputScales), unpadded(declared.columns, inputScales)};
  // The scheme takes no matrix that is mostly padding.
  if (adaptToShape(scheme, std::vector{matrix.rows, matrix.columns}, false).scheme != scheme)
    matrix = padded;
  if (StoredTensor* bias = checkpoint.find(module + ".bias");
      bias != nullptr && bias->info.shape == std::vector{padded.rows} &&
      isFloating(bias->info.type)) {
    bias->info.shape = {matrix.rows};
    bias->values.size = bias->info.readableBytes();
  }
  info.shape = {matrix.rows, matrix.columns};
  info.typeName = toString(scheme);
  info.packed = PackedForm{
      .scheme = scheme, .matrix = matrix, .originalType = DataType::F16, .outputsFirst = true};
  checkpoint.replace(parts, makePackedTensor(std::move(info), {rings.values, inputScales,
                                                               outputScales, multiplier}));
}

}  // namespace quantscope
