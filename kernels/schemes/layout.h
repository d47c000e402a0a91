#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/range.h"
#include "kernels/schemes/scheme.h"

namespace quantscope {

class Placement;

/// A tensor as a scheme sees it. Weights are numbered in row-major order.
struct Matrix {
  std::int64_t rows = 0;
  std::int64_t columns = 0;

  std::int64_t size() const { return rows * columns; }
  bool operator==(const Matrix&) const = default;
};

Matrix matrixOf(const Scheme& scheme, std::span<const std::int64_t> shape, bool channelsFirst);

/// The scheme that a tensor really gets.
struct Adapted {
  Scheme scheme;
  std::string reason;  ///< Empty unless the wanted scheme's blocks do not fit the shape.
};

Adapted adaptToShape(const Scheme& wanted, std::span<const std::int64_t> shape, bool channelsFirst);

/// Consecutive weights that can be quantized apart from the rest: whole rows, or part of one row.
struct Chunk {
  std::int64_t firstWeight = 0;
  Matrix matrix;

  Range weights() const { return {firstWeight, firstWeight + matrix.size()}; }
  bool operator==(const Chunk&) const = default;
};

/// The type under which a container stores a plane.
enum class PlaneType { U8, U32, F16, BF16, F32 };

constexpr PlaneType planeTypeOf(ScaleType type) {
  if (type == ScaleType::F32) return PlaneType::F32;
  if (type == ScaleType::F16) return PlaneType::F16;
  return type == ScaleType::BF16 ? PlaneType::BF16 : PlaneType::U8;
}

/// One array of a packed tensor: a record for each block, row after row.
struct Plane {
  std::string_view name;
  PlaneType type = PlaneType::U8;
  std::int64_t bytes = 0;
  std::int64_t recordBytes = 0;  ///< Of a full block. The last record of a row may be shorter.
  std::int64_t rowBytes = 0;     ///< Of the records of `rowsPerRecord` rows.
  int blocksPerRecord = 1;       ///< More where neighbouring blocks of a row share a record,
  int rowsPerRecord = 1;         ///< or where the blocks above one another do.
  bool tensorWide = false;       ///< One record serves the whole tensor.
};

enum class Role {
  Code,
  Scale,
  Offset,
  SubScale,      ///< A group's multiple of its super-block's scale,
  SubOffset,     ///< and of its offset.
  GroupScale,    ///< The scale of some blocks' nested scales.
  TensorFactor,  ///< What all scales are relative to.
  Level,         ///< An entry of a stored codebook.
  Signs,         ///< Of the weights that share a lattice's code, the first in the lowest bit.
  Shift,         ///< Whether a lattice's group is moved down or up.
  InputScale,    ///< Of a column, in all rows.
  Multiplier,    ///< Of the hash that stands in for a trellis's codebook.
};

/// One digit of an item's number, least significant first, and how far it moves the item's bits.
struct Stride {
  std::int64_t count = 0;
  std::int64_t bits = 0;
};

/// Where some bits of each item of a field lie, counted from the start of the block's record.
/// Bit 0 is the least significant bit of the first byte.
struct Part {
  int plane = 0;
  std::int64_t firstBit = 0;
  int width = 0;
  int shift = 0;  ///< Which bit of the item the part's first bit is.
  std::vector<Stride> strides;
  /// The items that have this part. The strides count from the first of them.
  Range items = {0, std::numeric_limits<std::int64_t>::max()};

  /// Where it starts for the item numbered `item`.
  std::int64_t bitOf(std::int64_t item) const;
};

/// One kind of number that a block stores, such as its codes or its scale.
struct Field {
  std::string_view name;
  Role role = Role::Code;
  int bits = 0;                     ///< Of one item.
  std::int64_t weightsPerItem = 1;  ///< The weights that one item applies to.
  std::vector<Part> parts;
};

/// What one block stores. The planes' `bytes` and `rowBytes` are left for Layout to work out.
struct BlockRecords {
  std::vector<Plane> planes;
  std::vector<Field> fields;  ///< The codes come first.
  int codeCount = 0;          ///< Zero where the codes are too many to count.
  Matrix grain = {1, 1};      ///< The fewest blocks that can be encoded apart from the rest.
  const Placement* placement = nullptr;  ///< Null where records follow their blocks' order.
};

/// Consecutive bits of a plane that belong to one item.
struct BitRun {
  int field = 0;
  int plane = 0;
  std::int64_t firstBit = 0;  ///< From the start of the plane.
  int width = 0;
  int shift = 0;
};

/// What one stored bit means.
struct BitOwner {
  int field = -1;  ///< Negative for padding.
  std::int64_t block = 0;
  Range weights;  ///< Those that the bit's item applies to. Empty for padding.
  int shift = 0;  ///< Which bit of the item it is.
  std::int64_t rows =
      1;  ///< A tile's scale applies to `weights` and the same columns further down.
};

/// Where every bit of a packed tensor lies. Sizes, the byte view and the containers all read this.
class Layout {
 public:
  Layout(const Scheme& scheme, Matrix matrix);

  const Scheme& scheme() const { return scheme_; }
  Matrix matrix() const { return matrix_; }
  const std::vector<Plane>& planes() const { return records_.planes; }
  const std::vector<Field>& fields() const { return records_.fields; }
  const Field* fieldWith(Role role) const;  ///< Null if there is none.
  std::int64_t totalBytes() const;

  /// Weights in a full block. For `row` and `tensor` that is the whole row or tensor, and
  /// for `tile128` one row of a tile.
  std::int64_t blockSize() const { return blockSize_; }
  std::int64_t blocksPerRow() const { return blocksPerRow_; }
  std::int64_t blockCount() const { return blocksPerRow_ * matrix_.rows; }
  std::int64_t blockOf(std::int64_t weight) const;
  Range weightsOf(std::int64_t block) const;

  /// Codes lie in 0 .. codeCount() - 1. Zero where they are too many to count, as for a cast.
  int codeCount() const { return records_.codeCount; }

  /// The bytes of `plane` that hold the record of `block`.
  Range recordOf(int plane, std::int64_t block) const;

  /// The bytes of `plane` from the first to the last that hold records of `blocks`. Under
  /// `tiled` and `tile128`, records of other blocks can lie between them.
  Range recordsOf(int plane, Range blocks) const;

  /// Every run of bits that `weight` is decoded from, in every plane.
  std::vector<BitRun> bitsOf(std::int64_t weight) const;
  BitOwner ownerOf(int plane, std::int64_t bit) const;

  /// The chunks that cover `weights`, in order, each of about `targetSize` weights or fewer.
  /// They reach past `weights` as far as whole blocks demand.
  std::vector<Chunk> chunks(Range weights, std::int64_t targetSize) const;

  /// The chunks to encode in order to see `bytes` of `plane`.
  std::vector<Chunk> chunksHolding(int plane, Range bytes, std::int64_t targetSize) const;

  /// Where a chunk's part of `plane` lies. A back end reads and writes these pieces joined.
  /// A record that the whole tensor shares is a piece of every chunk.
  std::vector<Range> piecesOf(int plane, const Chunk& chunk) const;

  /// The joined size of `piecesOf(plane, chunk)`.
  std::int64_t bytesOf(int plane, const Chunk& chunk) const;

 private:
  void measurePlanes();
  std::int64_t blockAt(int plane, std::int64_t byte) const;
  bool isTiled(int plane) const;

  Scheme scheme_;
  Matrix matrix_;
  std::int64_t blockSize_ = 1;
  std::int64_t blocksPerRow_ = 0;
  BlockRecords records_;
};

}  // namespace quantscope
