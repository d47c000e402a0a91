#include "kernels/schemes/fixed_bytes.h"

namespace quantscope {

std::vector<FixedBytes> fixedBytesOf(const Layout& chunkLayout, const Fit& fit) {
  std::vector<FixedBytes> fixed;
  if (chunkLayout.matrix().size() == 0) return fixed;
  const bool padsTiles = fit.scheme.has(Flag::Tiled) && chunkLayout.blocksPerRow() % 2 == 1;
  for (const Field& field : chunkLayout.fields()) {
    const int plane = field.parts.front().plane;
    if (field.role == Role::TensorFactor) {
      fixed.push_back({plane, std::as_bytes(std::span(&fit.factor, 1))});
    } else if (field.role == Role::Level) {
      fixed.push_back({plane, std::as_bytes(std::span(fit.levels))});
    } else if (padsTiles) {
      fixed.push_back({plane});
    }
  }
  return fixed;
}

}  // namespace quantscope
