#pragma once

#include <cstdint>

/// Bounds on what a file may claim. They lie above anything real, and are checked before
/// allocating. docs/inputs.md lists them.
namespace quantscope::limits {

/// Of a header, an index or any other JSON text. The safetensors library has the same limit.
constexpr std::int64_t kHeaderBytes = 100'000'000;
constexpr std::int64_t kTextBytes = std::int64_t{1} << 28;  ///< Of a text to run a model on.
constexpr int kNesting = 64;
constexpr int kRank = 32;  ///< As many as HDF5 can store.
constexpr std::int64_t kTensors = 1'000'000;

/// Of a tensor and of a model. Their sizes in bits then stay clear of overflow.
constexpr std::int64_t kElements = std::int64_t{1} << 50;

constexpr std::int64_t kArrayHeaderBytes = 1'000'000;  ///< Of one NumPy array.
constexpr std::int64_t kArchiveMembers = 2 * kTensors;
constexpr std::int64_t kPickleOperations = 50'000'000;
constexpr std::int64_t kPickleObjects = 10'000'000;

/// Of what is larger than its bytes in the file: a compressed member, or a view that repeats them.
constexpr std::int64_t kExpandedBytes = std::int64_t{1} << 38;

/// Of one chunk of an HDF5 dataset, which is decompressed whole.
constexpr std::int64_t kChunkBytes = std::int64_t{1} << 29;

}  // namespace quantscope::limits
