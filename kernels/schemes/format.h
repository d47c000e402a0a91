#pragma once

namespace quantscope {

/// How a scale is stored.
enum class ScaleType { F32, F16, BF16, E4M4 };

/// How a weight becomes a code.
enum class Coding { Affine, Codebook };

/// How codes lie in their bytes.
enum class Packing { BitStream, BitPlanes };

/// What the back ends need to know of a table row. Nothing outside `kernels/` reads it.
struct Format {
  Coding coding = Coding::Affine;
  Packing packing = Packing::BitStream;
};

}  // namespace quantscope
