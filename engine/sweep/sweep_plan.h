#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "engine/recipe/recipe.h"

namespace quantscope {

/// The schemes of one family by bit width and block size.
struct SweepGrid {
  struct Row {
    std::string title;        ///< The type's name, or the width where it has several types.
    bool mixesTypes = false;  ///< As with ggml, where each type has one block size.
    std::vector<OptionalScheme> cells;  ///< Empty where there is no such scheme.
    bool operator==(const Row&) const = default;
  };

  std::vector<std::string> columns;  ///< As "32" or "row".
  std::vector<Row> rows;

  bool operator==(const SweepGrid&) const = default;
};

/// What there is to sweep. It holds only schemes that the target accepts.
struct SweepPlan {
  std::vector<std::string_view> families;
  std::string_view family;  ///< That of the grid.
  SweepGrid grid;
  std::vector<Scheme> usual;  ///< The usual scheme of each type in all families.

  /// Each scheme once: the grid's, then the others.
  std::vector<Scheme> schemes() const;
};

/// `target` names one, or is empty. The grid is that of `family`, or else of `current`, whose block
/// size and options it takes up.
SweepPlan planSweep(std::string_view target, const OptionalScheme& current,
                    std::string_view family = {});

}  // namespace quantscope
