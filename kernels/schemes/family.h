#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "kernels/schemes/items.h"

namespace quantscope {

struct TensorPasses;
class TileSearch;

/// All that is decided once for a tensor, before its chunks are encoded. See fit.h.
struct Fit {
  Scheme scheme;
  Matrix matrix;
  float minimum = 0;  ///< The range that a tensor-wide scale covers.
  float maximum = 0;
  float perUnit = 1;          ///< A power of two that brings every weight below 1.
  float factor = 1;           ///< What the scheme's scales are relative to; see ScaleFrame.
  std::vector<float> levels;  ///< By code, where they are stored with the tensor.
  /// By column, the largest being 1. Null where all columns count alike.
  std::shared_ptr<const std::vector<float>> importance;
  std::shared_ptr<const std::vector<float>> inputScales;  ///< By column, where they are stored.

  float importanceAt(std::int64_t weight) const {
    return importance ? (*importance)[weight % std::ssize(*importance)] : 1;
  }
};

/// A chunk's weights on the host.
struct FloatChunk {
  const Fit& fit;
  std::int64_t firstWeight = 0;
  std::span<const float> weights;
  std::span<const float> importances;      ///< One for each weight.
  const TileSearch* tileSearch = nullptr;  ///< The device's, for a trellis.
};

/// What the stored bytes say about one weight. Only the family knows how `decoded` follows from the
/// rest, and neighbours may share a code.
struct Reading {
  std::uint32_t code = 0;
  float scale = 0;
  std::optional<float> offset;
  float decoded = 0;
};

/// The scalar code that defines some rows of the scheme table. Every back end can run it, on many
/// chunks at once, and a fast path must give its bytes.
struct SchemeFamily {
  /// What a block of `blockSize` weights stores. That may be a row's short last one.
  BlockRecords (*records)(const Scheme& scheme, std::int64_t blockSize);

  /// How many times as long as a plain rule it takes to encode.
  int (*cost)(const Scheme& scheme);

  /// Settles what a tensor's chunks share. Null where they share nothing.
  void (*fit)(Fit& fit, const TensorPasses& passes);

  /// Writes every item of a chunk.
  void (*encode)(const FloatChunk& chunk, ItemWriter& items);

  /// Decodes any of a chunk's weights, which are counted from its start.
  std::vector<Reading> (*decode)(const ItemReader& items, std::span<const std::int64_t> weights);

  /// The number that an item's bits stand for.
  float (*valueOf)(const Scheme& scheme, Role role, std::uint32_t bits);

  /// What each code stands for before scaling, given any levels that the tensor stores. Null unless
  /// every weight is level × scale + offset.
  std::vector<float> (*levels)(const Scheme& scheme, std::span<const float> stored);
};

inline const SchemeFamily& familyOf(const Scheme& scheme) { return *scheme.type->functions; }

}  // namespace quantscope
