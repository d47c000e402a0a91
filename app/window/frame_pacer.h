#pragma once

#include <QTimer>

#include "app/window/document.h"

class QWidget;

namespace quantscope {

/// Holds a window's repainting back for a moment while results are on their way. Painting takes
/// about as long as a GPU's analysis, so a frame for each arrival would only delay the last. A
/// change then costs two: one for the selected tensor with its bytes, and one for all the others.
class FramePacer : public QObject {
 public:
  /// The window owns it.
  FramePacer(Document& document, QWidget& window);

 protected:
  bool eventFilter(QObject* watched, QEvent* event) override;

 private:
  bool isSelectionFresh() const;
  bool isMoreComing() const;
  void reconsider();
  void askForFrame();

  Document& document_;
  QTimer deadline_;  ///< Runs while a frame is held.
  bool overdue_ = false;
  bool selectionShown_ = false;
};

}  // namespace quantscope
