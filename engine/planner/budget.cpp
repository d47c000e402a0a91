#include "engine/planner/budget.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <string>

#include "engine/text.h"

namespace quantscope {
namespace {

constexpr std::string_view kPrefixes = "KMGT";
constexpr double kMostBytes = 0x1p53;
constexpr double kMostBits = 64;

[[noreturn]] void refuse(std::string_view text, const std::string& cause) {
  throw BudgetError(inQuotes(text) + " " + cause);
}

struct Quantity {
  std::string digits;
  double value = 0;
  std::string unit;  ///< In lower case, without spaces.
};

/// `example` is what a message offers in place of text that is no quantity.
Quantity quantityOf(std::string_view text, std::string_view example) {
  if (text.find(',') != std::string_view::npos) {
    refuse(text, fmt::format("has a comma, which may mark decimals or thousands; write decimals "
                             "with a point and thousands with nothing, as {}",
                             example));
  }
  const std::string_view whole = trimmed(text);
  std::string_view rest = whole;
  const std::optional<double> value = takeNumber<double>(rest);
  if (!value || !std::isfinite(*value)) {
    refuse(text, fmt::format("does not start with a usable number, as {} does", example));
  }
  if (*value <= 0) refuse(text, "is not above zero");
  Quantity quantity{std::string(whole.substr(0, whole.size() - rest.size())), *value,
                    lowerCased(rest)};
  std::erase_if(quantity.unit, [](char c) { return kWhiteSpace.find(c) != kWhiteSpace.npos; });
  return quantity;
}

bool isBits(std::string_view unit) { return unit == "bit" || unit == "bits" || unit == "bpw"; }

bool isDivergence(std::string_view unit) { return unit == "kl" || unit == "nat" || unit == "nats"; }

double bytesPerUnit(std::string_view text, const Quantity& quantity) {
  const std::string& unit = quantity.unit;
  if (unit.empty() || unit == "b" || unit == "byte" || unit == "bytes") {
    if (quantity.value == std::floor(quantity.value)) return 1;
    refuse(text,
           fmt::format("is no whole number of bytes; give a unit, as {}GiB", quantity.digits));
  }
  if (const std::size_t prefix = lowerCased(kPrefixes).find(unit.front());
      prefix != std::string::npos) {
    const std::string rest = unit.substr(1);
    const auto power = static_cast<double>(prefix + 1);
    if (rest == "ib" || rest == "i") return std::pow(1024, power);
    if (rest == "b") return std::pow(1000, power);
    if (rest.empty()) {
      refuse(text, fmt::format("is ambiguous; write {0}{1}iB for powers of 1024, or {0}{1}B for "
                               "powers of 1000",
                               quantity.digits, kPrefixes[prefix]));
    }
  }
  refuse(text, "is not one number and a unit: B, kB, MB, GB, TB, KiB, MiB, GiB or TiB");
}

}  // namespace

std::int64_t parseSize(std::string_view text) {
  const Quantity quantity = quantityOf(text, "4.5GiB");
  // A decimal fraction may be read as slightly less than it is.
  const double bytes = std::floor(quantity.value * bytesPerUnit(text, quantity) + 1e-3);
  if (bytes < 1) refuse(text, "is less than a byte");
  if (bytes > kMostBytes) refuse(text, "is too large");
  return static_cast<std::int64_t>(bytes);
}

double parseBits(std::string_view text) {
  const Quantity quantity = quantityOf(text, "4.5");
  if (!quantity.unit.empty() && !isBits(quantity.unit)) {
    refuse(text, "is not a number of bits for each weight, as 4.5");
  }
  if (quantity.value > kMostBits) refuse(text, "is more than the 64 bits of the widest weight");
  return quantity.value;
}

double parseDivergence(std::string_view text) {
  const Quantity quantity = quantityOf(text, "0.05");
  if (!quantity.unit.empty() && !isDivergence(quantity.unit)) {
    refuse(text, "is not a divergence in nats, as 0.05");
  }
  return quantity.value;
}

Budget parseBudget(std::string_view text) {
  const std::string unit = quantityOf(text, "4.5 GiB").unit;
  if (isBits(unit)) return {.bits = parseBits(text)};
  if (isDivergence(unit)) return {.divergence = parseDivergence(text)};
  return {.bytes = parseSize(text)};
}

}  // namespace quantscope
