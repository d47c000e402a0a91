#pragma once

#include <QWidget>
#include <optional>
#include <vector>

#include "app/window/document.h"
#include "engine/export/offers.h"

class QLabel;
class QPushButton;

namespace quantscope {

class ChoiceList;

/// Lists the runtimes that load the open model. Choosing one gives its target and its usual size.
class TargetStep : public QWidget {
 public:
  explicit TargetStep(Document& document);

 protected:
  void showEvent(QShowEvent* event) override;

 private:
  void findOffers();
  void refresh();
  void choose(const Target* target);

  Document& document_;
  std::optional<std::vector<TargetOffer>> offers_;
  std::vector<const Target*> listed_;
  ChoiceList* list_;
  QLabel* remark_;
  QPushButton* others_;
  RequestTracker finding_{document_.scheduler()};
};

}  // namespace quantscope
