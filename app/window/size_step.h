#pragma once

#include <QWidget>
#include <vector>

#include "app/window/quality_meter.h"
#include "engine/export/offers.h"

namespace quantscope {

class ChoiceList;

/// Lists a few sizes for the chosen target, each with its divergence once that has been measured.
class SizeStep : public QWidget {
 public:
  SizeStep(Document& document, const QualityMeter& meter);

 protected:
  void showEvent(QShowEvent* event) override;

 private:
  void findOffers();
  void refresh();
  QString measuredText(const Recipe& recipe) const;

  Document& document_;
  const QualityMeter& meter_;
  ModelPointer model_;  ///< That `offers_` are for, or will be.
  std::vector<SizeOffer> offers_;
  ChoiceList* list_;
  RequestTracker finding_{document_.scheduler()};
};

}  // namespace quantscope
