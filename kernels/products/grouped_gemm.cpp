#include <fmt/core.h>

#include <climits>
#include <cstddef>
#include <stdexcept>

#include "kernels/products/multiplier.h"

namespace quantscope {

void checkBatchSizes(std::span<const std::int64_t> batchSizes, std::int64_t rows) {
  std::int64_t left = rows;
  for (const std::int64_t size : batchSizes) {
    if (size < 0) throw std::invalid_argument(fmt::format("a batch size is {}", size));
    if (size > left) {
      throw std::invalid_argument(
          fmt::format("the batch sizes add up to more than the {} rows", rows));
    }
    left -= size;
  }
  if (left != 0) {
    throw std::invalid_argument(
        fmt::format("the batch sizes add up to {} of the {} rows", rows - left, rows));
  }
}

std::vector<Product> productsOf(const GroupedGemm& gemm, FloatType type) {
  if (gemm.transposeA && gemm.transposeB) {
    throw std::invalid_argument("only one operand of a grouped GEMM can be transposed");
  }
  for (const std::int64_t extent : {gemm.rows, gemm.inputs, gemm.outputs}) {
    if (extent < 0 || extent > INT_MAX) {
      throw std::invalid_argument(fmt::format("a matrix cannot have an extent of {}", extent));
    }
  }
  checkBatchSizes(gemm.batchSizes, gemm.rows);

  const auto* a = static_cast<const std::byte*>(gemm.a);
  const auto* b = static_cast<const std::byte*>(gemm.b);
  auto* c = static_cast<std::byte*>(gemm.c);
  const std::int64_t matrixBytes = gemm.inputs * gemm.outputs * bytesOf(type);
  std::vector<Product> products;
  for (const std::int64_t size : gemm.batchSizes) {
    products.push_back(gemm.transposeA ? Product{a, b, c, gemm.inputs, gemm.outputs, size, true}
                                       : Product{a, b, c, size, gemm.outputs, gemm.inputs, false,
                                                 gemm.transposeB});
    const std::int64_t groupBytes = size * gemm.outputs * bytesOf(type);
    a += size * gemm.inputs * bytesOf(type);
    b += gemm.transposeA ? groupBytes : matrixBytes;
    c += gemm.transposeA ? matrixBytes : groupBytes;
  }
  return products;
}

}  // namespace quantscope
