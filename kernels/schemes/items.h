#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/numbers/scale_types.h"
#include "kernels/schemes/layout.h"

namespace quantscope {

// Scalar code moves each bit to where the Layout says. So whenever a fast path agrees with it, the
// byte view and the documented layout are right too.

/// Reads the planes of a chunk, whose own Layout it takes. They lie in host memory.
struct ItemReader {
  const Layout& layout;
  std::span<const std::byte* const> planes;

  /// Zero where the scheme has no such field.
  std::uint32_t get(Role role, std::int64_t block, std::int64_t item = 0) const;
};

/// Holds such planes, which start out zero.
struct ItemWriter {
  explicit ItemWriter(const Layout& chunkLayout);
  ItemWriter(const ItemWriter&) = delete;

  /// Sets an item that is still zero. It does nothing where the scheme has no such field.
  void put(Role role, std::int64_t block, std::int64_t item, std::uint32_t value);

  const Layout& layout;
  std::vector<std::byte*> planes;
  std::vector<ScaleStatus> statuses;  ///< What the bytes cannot tell of their scales.

 private:
  std::vector<std::vector<std::byte>> bytes_;
};

}  // namespace quantscope
