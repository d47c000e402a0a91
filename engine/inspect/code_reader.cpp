#include "engine/inspect/code_reader.h"

#include <fmt/core.h>

#include "kernels/schemes/traits.h"

namespace quantscope {

std::optional<int> codeBiasOf(const Scheme& scheme) {
  const std::vector<float> levels = levelsByCode(scheme);
  const auto count = static_cast<int>(levels.size());
  if (count == 0 || levels.front() > -1) return std::nullopt;
  const auto bias = static_cast<int>(-levels.front());
  for (int code = 0; code < count; ++code) {
    if (levels[code] != static_cast<float>(code - bias)) return std::nullopt;
  }
  return bias;
}

CodeReader::CodeReader(const Scheme& scheme, ReadingMode mode)
    : mode_(mode), bias_(codeBiasOf(scheme)), oddZeroIsBlank_(scheme.type->oddZeroIsBlank) {
  if (bias_ || mode == ReadingMode()) return;
  throw SchemeError(fmt::format(
      "the codes of {} are not integers with a bias, so they have no literal or unbalanced reading",
      toString(scheme)));
}

float CodeReader::valueOf(const Reading& reading, std::int64_t column) const {
  if (oddZeroIsBlank_ && column % 2 == 1 && reading.code == 0) return 0;
  if (mode_ == ReadingMode()) return reading.decoded;
  const auto level =
      static_cast<float>(static_cast<int>(reading.code) - (mode_.balanced ? *bias_ : 0));
  return mode_.literal ? level : level * reading.scale;
}

std::string CodeReader::formula() const {
  if (!bias_) return "decoded weight";
  if (!mode_.balanced) return mode_.literal ? "code" : "code × scale";
  const std::string level = fmt::format("code − {}", *bias_);
  return mode_.literal ? level : fmt::format("({}) × scale", level);
}

}  // namespace quantscope
