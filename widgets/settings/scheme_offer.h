#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/schemes/scheme.h"

namespace quantscope {

struct Target;

/// The schemes of a table that the controls may reach: those that a target holds, or all.
class SchemeOffer {
 public:
  explicit SchemeOffer(std::span<const SchemeType> table, const Target* target = nullptr);

  const Target* target() const { return target_; }
  std::vector<std::string_view> families() const;
  std::vector<int> widthsOf(std::string_view family) const;
  std::vector<const SchemeType*> rowsOf(std::string_view family, int bits) const;

  /// The row of a family that is nearest in width, and of several the one named most like
  /// `current`.
  const SchemeType& rowLike(const SchemeType& current, std::string_view family, int bits) const;

  /// The forms of a row that are on offer, with block sizes that are powers of two.
  std::vector<Scheme> formsOf(const SchemeType& type) const;

  /// Why the target cannot hold a scheme, and what it can. Empty if it holds it.
  std::string refusal(const Scheme& scheme) const;

  /// The form on offer that is nearest to `wanted`, above all in what differs from `before`.
  Scheme settle(const Scheme& wanted, const Scheme& before) const;

 private:
  bool holds(const Scheme& scheme) const;

  const Target* target_;
  std::vector<const SchemeType*> rows_;
};

/// `from` in another row. Options that the user has changed carry over; the others take its
/// defaults.
Scheme carriedOver(const Scheme& from, const SchemeType& type);

}  // namespace quantscope
