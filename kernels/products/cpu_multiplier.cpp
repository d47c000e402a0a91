#include <cblas.h>
#include <tbb/parallel_for.h>

#include <algorithm>
#include <vector>

#include "kernels/products/multiplier.h"
#include "kernels/products/open_blas.h"
#include "kernels/range.h"

namespace quantscope {
namespace {

using Gemm = decltype(cblas_sgemm);

/// Part of a result. Its size does not depend on the threads, so neither does any sum.
struct Tile {
  const Product* product = nullptr;
  Range rows;
  Range columns;
};

constexpr std::int64_t kTileRows = 512;
constexpr std::int64_t kTileColumns = 256;

class CpuMultiplier final : public Multiplier {
 public:
  FloatType type() const override { return FloatType::F32; }

  void multiply(std::span<const Product> products) override {
    std::vector<Tile> tiles;
    for (const Product& product : products) {
      for (std::int64_t row = 0; row < product.rows; row += kTileRows) {
        for (std::int64_t column = 0; column < product.columns; column += kTileColumns) {
          tiles.push_back({&product,
                           {row, std::min(row + kTileRows, product.rows)},
                           {column, std::min(column + kTileColumns, product.columns)}});
        }
      }
    }
    tbb::parallel_for(std::size_t{0}, tiles.size(), [&](std::size_t i) { compute(tiles[i]); });
  }

 private:
  void compute(const Tile& tile) const {
    const Product& whole = *tile.product;
    const auto* a = static_cast<const float*>(whole.a);
    const auto* b = static_cast<const float*>(whole.b);
    auto* c = static_cast<float*>(whole.c);
    // BLAS wants a positive stride even where it reads nothing.
    const auto stride = [](std::int64_t length) { return std::max(1, static_cast<int>(length)); };
    gemm_(CblasRowMajor, CblasNoTrans, whole.transposeB ? CblasTrans : CblasNoTrans,
          static_cast<int>(tile.rows.size()), static_cast<int>(tile.columns.size()),
          static_cast<int>(whole.depth), 1, a + tile.rows.begin * whole.depth, stride(whole.depth),
          b + tile.columns.begin * (whole.transposeB ? whole.depth : 1),
          stride(whole.transposeB ? whole.depth : whole.columns), 0,
          c + tile.rows.begin * whole.columns + tile.columns.begin, stride(whole.columns));
  }

  Gemm* gemm_ = openBlas().require<Gemm>("cblas_sgemm");
};

}  // namespace

std::unique_ptr<Multiplier> makeCpuMultiplier() { return std::make_unique<CpuMultiplier>(); }

}  // namespace quantscope
