#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "kernels/reading.h"

namespace quantscope {

/// Uni-Quant's four ways to read a code. The default gives the weight.
struct ReadingMode {
  bool balanced = true;  ///< Subtract the bias that the code is stored with.
  bool literal = false;  ///< Leave out the scale.
  bool operator==(const ReadingMode&) const = default;
};

/// What is added to a scheme's signed integer levels to make its codes. Nothing where codes are
/// made in another way; only the default mode applies to those.
std::optional<int> codeBiasOf(const Scheme& scheme);

/// Reads the weights of one scheme in one mode.
class CodeReader {
 public:
  /// Throws SchemeError if the mode does not apply to the scheme.
  CodeReader(const Scheme& scheme, ReadingMode mode);

  /// `column` is the weight's place in its row.
  float valueOf(const Reading& reading, std::int64_t column) const;

  /// As "(code − 8) × scale".
  std::string formula() const;

 private:
  ReadingMode mode_;
  std::optional<int> bias_;
  bool oddZeroIsBlank_;
};

}  // namespace quantscope
