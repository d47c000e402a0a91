#pragma once

#include <QWidget>

#include "engine/export/export.h"

class QLabel;

namespace quantscope {

class DeviationTable;
class FigureReadout;

/// What an export would write: its size, the runtimes that load it, and the tensors that do not get
/// the scheme that was asked for.
class ExportCard : public QWidget {
 public:
  ExportCard();

  void showPlan(const ExportPlan& plan, const Recipe& recipe);
  void clear();

 private:
  FigureReadout* size_;
  QLabel* runtimes_;
  QLabel* facts_;
  QLabel* deviationsLabel_;
  DeviationTable* deviations_;
};

}  // namespace quantscope
