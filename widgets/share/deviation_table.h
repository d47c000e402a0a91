#pragma once

#include "widgets/share/text_table.h"

namespace quantscope {

struct ExportPlan;

/// The tensors that an export keeps or gives another scheme, each with its reason and cost.
class DeviationTable : public TextTable {
 public:
  enum Column { kTensor, kBecomes, kSize, kCost, kSqnr, kReason };

  DeviationTable();

  /// Fall-backs come first, as they are what nobody asked for.
  void showPlan(const ExportPlan& plan);
};

}  // namespace quantscope
