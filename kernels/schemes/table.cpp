#include <string>
#include <vector>

#include "kernels/schemes/scheme.h"

namespace quantscope {
namespace {

SchemeType integer(int bits) {
  return {.name = "int" + std::to_string(bits),
          .family = "Integer",
          .summary = "Evenly spaced levels, in blocks along each row",
          .bits = bits,
          .block = {.preferred = 32, .smallest = 8, .largest = 4096, .step = 8},
          .groupings = {Grouping::Block, Grouping::Row, Grouping::Tensor},
          .scales = {ScaleType::F16, ScaleType::BF16, ScaleType::F32},
          .flags = {Flag::Asymmetric},
          .format = {.rule = ScaleRule::SignedPeak}};
}

SchemeType kbit(int bits) {
  return {.name = "kbit" + std::to_string(bits),
          .family = "k-bit",
          .summary = "Levels at the quantiles of the normal distribution, stored as bit planes",
          .bits = bits,
          .rowRule = RowRule::Flat,
          .block = {.preferred = 32, .smallest = 32, .largest = 1 << 20, .step = 32},
          .groupings = {Grouping::Block},
          .scales = {ScaleType::E4M4},
          .format = {.coding = Coding::Codebook,
                     .packing = Packing::BitPlanes,
                     .unroundedScale = true,
                     .divides = true}};
}

std::vector<SchemeType> makeTable() {
  std::vector<SchemeType> table;
  for (int bits = 2; bits <= 8; ++bits) table.push_back(integer(bits));
  for (int bits = 2; bits <= 5; ++bits) table.push_back(kbit(bits));
  return table;
}

}  // namespace

std::span<const SchemeType> schemeTable() {
  static const std::vector<SchemeType> table = makeTable();
  return table;
}

}  // namespace quantscope
