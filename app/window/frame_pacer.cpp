#include "app/window/frame_pacer.h"

#include <QCoreApplication>
#include <QWidget>
#include <utility>

namespace quantscope {
namespace {

/// Long work still gets more than 30 frames a second.
constexpr int kLongestHoldMs = 20;

}  // namespace

FramePacer::FramePacer(Document& document, QWidget& window)
    : QObject(&window), document_(document) {
  deadline_.setSingleShot(true);
  deadline_.setTimerType(Qt::PreciseTimer);
  deadline_.setInterval(kLongestHoldMs);
  connect(&deadline_, &QTimer::timeout, this, [this] {
    overdue_ = true;
    askForFrame();
  });
  connect(&document, &Document::activityChanged, this, &FramePacer::reconsider);
  connect(&document.results(), &ResultStore::changed, this, &FramePacer::reconsider);
  // It is all that comes for a while.
  connect(&document.results(), &ResultStore::estimated, this, [this] { overdue_ = true; });
  connect(&document.pages(), &PackedPages::arrived, this, &FramePacer::reconsider);
  window.installEventFilter(this);
}

bool FramePacer::eventFilter(QObject*, QEvent* event) {
  if (event->type() != QEvent::UpdateRequest) return false;
  if (!std::exchange(overdue_, false) && isMoreComing()) {
    if (!deadline_.isActive()) deadline_.start();
    return true;
  }
  deadline_.stop();
  selectionShown_ = isSelectionFresh();
  return false;
}

bool FramePacer::isSelectionFresh() const {
  const auto tensor = document_.selection().tensor();
  return tensor && !document_.results().isStale(*tensor);
}

bool FramePacer::isMoreComing() const {
  if (document_.isReadingPages()) return true;
  return document_.activity() == Document::Activity::Analyzing &&
         (selectionShown_ || !isSelectionFresh());
}

void FramePacer::reconsider() {
  if (!isSelectionFresh()) selectionShown_ = false;
  if (deadline_.isActive()) askForFrame();
}

/// Qt asks only once, however much is updated afterwards.
void FramePacer::askForFrame() {
  QCoreApplication::postEvent(parent(), new QEvent(QEvent::UpdateRequest), Qt::LowEventPriority);
}

}  // namespace quantscope
