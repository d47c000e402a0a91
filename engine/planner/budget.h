#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string_view>

namespace quantscope {

/// What a plan may take.
struct Budget {
  /// For each weight of the model, as Totals::bitsPerWeight counts them: without file headers.
  /// If given, the rest is not used.
  std::optional<double> bits;

  std::int64_t bytes = 0;       ///< For the whole export and the cache together.
  std::int64_t cacheBytes = 0;  ///< Of the keys and values at the wanted context length.

  /// The most that the measured KL divergence, or 1 − cosine, may be. If given, the plan is the
  /// smallest within it, and the rest is not used.
  std::optional<double> divergence;

  bool operator==(const Budget&) const = default;
};

/// Text that is no budget. The message says what to write instead.
class BudgetError : public std::invalid_argument {
 public:
  using std::invalid_argument::invalid_argument;
};

/// Reads "4GiB", " 4.5 gb " or a whole number of bytes. Throws BudgetError.
std::int64_t parseSize(std::string_view text);

/// Reads "4.5" or "4.5 bits". Throws BudgetError.
double parseBits(std::string_view text);

/// Reads "0.05" or "0.05 KL". Throws BudgetError.
double parseDivergence(std::string_view text);

/// Reads a size, or bits or a divergence that are named as such. Throws BudgetError.
Budget parseBudget(std::string_view text);

}  // namespace quantscope
