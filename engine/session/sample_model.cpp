// The built-in sample. Each weight is a function of its tensor's name and its own position, so
// nothing is stored. Only integer arithmetic and correctly rounded float operations are used (no
// log, exp or <random>), which makes it the same on every machine.

#include <bit>
#include <cmath>
#include <cstring>
#include <string>
#include <utility>

#include "engine/architecture/model_spec.h"
#include "engine/model/contents.h"
#include "engine/session/open_model.h"

namespace quantscope {
namespace {

constexpr int kLayers = 12;
constexpr std::int64_t kHidden = 256;
constexpr std::int64_t kKeyValue = 64;
constexpr std::int64_t kFeedForward = 704;
constexpr std::int64_t kVocabulary = 2048;
constexpr std::int64_t kWeightBytes = 2;

struct Distribution {
  float mean = 0;
  float deviation = 0.02F;
  float tails = 0;        ///< From 0, a bell, to 1, where the share beyond x falls as x^-4.
  float rowSpread = 0;    ///< How much the rows differ in size, below 1.
  float outlierGain = 1;  ///< Of about one column in 48, the same ones in every tensor.
};

/// Scatters a counter, with the multipliers of SplitMix64.
std::uint64_t scramble(std::uint64_t counter) {
  std::uint64_t bits = (counter + 1) * 0x9E3779B97F4A7C15U;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9U;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBU;
  return bits ^ (bits >> 31);
}

/// In (0, 1].
float uniform(std::uint64_t bits) { return static_cast<float>((bits >> 44) + 1) * 0x1p-20F; }

/// The sum of four uniform numbers, with mean 0 and deviation 1.
float bell(std::uint64_t bits) {
  const std::uint64_t sum =
      (bits & 0xFFFF) + ((bits >> 16) & 0xFFFF) + ((bits >> 32) & 0xFFFF) + (bits >> 48);
  return (static_cast<float>(sum) - 131070.0F) * (1.7320508F / 65536.0F);
}

class RandomWeights : public ByteSource {
 public:
  RandomWeights(std::string_view name, std::int64_t columns, const Distribution& distribution)
      : distribution_(distribution) {
    for (const char c : name) seed_ = scramble(seed_ + static_cast<unsigned char>(c));
    for (std::int64_t column = 0; column < columns; ++column) {
      const bool outlier = scramble(static_cast<std::uint64_t>(column)) % 48 == 0;
      columnGains_.push_back(outlier ? distribution.outlierGain : 1);
    }
  }

  void read(std::int64_t offset, std::span<std::byte> out) const override {
    auto index = static_cast<std::uint64_t>(offset / kWeightBytes);
    std::uint64_t row = index / columnGains_.size();
    std::uint64_t column = index % columnGains_.size();
    float deviation = deviationOf(row);
    for (std::size_t at = 0; at + kWeightBytes <= out.size(); at += kWeightBytes) {
      const float weight = distribution_.mean + noise(index++) * deviation * columnGains_[column];
      const auto bf16 = static_cast<std::uint16_t>(std::bit_cast<std::uint32_t>(weight) >> 16);
      std::memcpy(&out[at], &bf16, sizeof bf16);
      if (++column == columnGains_.size()) {
        column = 0;
        deviation = deviationOf(++row);
      }
    }
  }

 private:
  float deviationOf(std::uint64_t row) const {
    const float gain = 1 + distribution_.rowSpread * (2 * uniform(scramble(~seed_ + row)) - 1);
    return distribution_.deviation * gain * gain;
  }

  float noise(std::uint64_t index) const {
    const std::uint64_t bits = scramble(seed_ + index);
    const float pareto = 1 / std::sqrt(std::sqrt(uniform(scramble(bits))));
    return bell(bits) * (1 + distribution_.tails * (pareto - 1));
  }

  Distribution distribution_;
  std::uint64_t seed_ = 0;
  std::vector<float> columnGains_;
};

}  // namespace

ModelPointer openSampleModel() {
  Contents contents{.format = "sample"};
  const auto add = [&](const std::string& module, std::vector<std::int64_t> shape,
                       const Distribution& distribution) {
    TensorInfo info{.name = module + ".weight",
                    .type = DataType::BF16,
                    .typeName = std::string(toString(DataType::BF16)),
                    .shape = std::move(shape)};
    info.storedBytes = info.readableBytes();
    Extent values{std::make_shared<RandomWeights>(info.name, info.shape.back(), distribution), 0,
                  info.storedBytes};
    contents.tensors.push_back({std::move(info), std::move(values)});
  };

  const Distribution norm{.mean = 1, .deviation = 0.08F, .tails = 0.3F};
  add("model.embed_tokens", {kVocabulary, kHidden}, {0, 0.05F, 0.2F, 0.3F, 2});
  add("model.norm", {kHidden}, norm);
  add("lm_head", {kVocabulary, kHidden}, {0.004F, 0.03F, 0.3F, 0.2F, 1});
  for (int layer = 0; layer < kLayers; ++layer) {
    // As in trained models, the first layers have the outlier columns and the last the long tails.
    const float late = static_cast<float>(layer) / (kLayers - 1);
    const float early = (1 - late) * (1 - late) * (1 - late);
    const std::string at = "model.layers." + std::to_string(layer) + ".";
    add(at + "input_layernorm", {kHidden}, norm);
    add(at + "post_attention_layernorm", {kHidden}, norm);
    add(at + "self_attn.q_proj", {kHidden, kHidden}, {0, 0.03F, 0.4F, 0.5F, 2 + 7 * early});
    add(at + "self_attn.k_proj", {kKeyValue, kHidden}, {0, 0.04F, 0.6F, 0.6F, 3 + 11 * early});
    add(at + "self_attn.v_proj", {kKeyValue, kHidden}, {0, 0.008F + 0.02F * late, 0.1F, 0.1F, 1});
    add(at + "self_attn.o_proj", {kHidden, kHidden}, {0, 0.015F, 0.3F + 0.4F * early, 0.2F, 1});
    add(at + "mlp.gate_proj", {kFeedForward, kHidden}, {0, 0.025F, 0.3F, 0.25F, 1.5F + late});
    add(at + "mlp.up_proj", {kFeedForward, kHidden}, {0, 0.02F, 0.15F, 0.1F, 1});
    add(at + "mlp.down_proj", {kHidden, kFeedForward},
        {0, 0.018F, 0.3F + 0.7F * late * late, 0.15F, 1 + 4 * late * late});
  }
  return withContext(
      makeModel({.title = "Sample transformer", .synthetic = true}, withSpec(std::move(contents))));
}

}  // namespace quantscope
