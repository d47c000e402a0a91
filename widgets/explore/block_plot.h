#pragma once

#include <vector>

#include "widgets/bytes/packed_pages.h"
#include "widgets/plots/plot.h"
#include "widgets/selection.h"

namespace quantscope {

/// The block around the picked weight: its original values, the levels that its codes can stand
/// for, and what it decodes to. A click, Left or Right picks one of its weights.
class BlockPlot : public Plot {
  Q_OBJECT

 public:
  /// Consecutive weights that share a scale.
  struct Group {
    Range weights;
    std::vector<float> levels;  ///< The finite ones.
  };

  struct Content {
    Range weights;
    std::vector<PackedPages::Weight> values;
    std::vector<Group> groups;  ///< None for a cast.
  };

  BlockPlot(Selection& selection, PackedPages& pages);

  /// Stands in for the block unless it is empty. Then the pages must be of the selected tensor.
  void setMessage(const QString& message);

  /// Also while the block of the result before stands in for pages that are on their way.
  bool isStale() const override { return Plot::isStale() || result_ != pages_.result(); }

  /// What `weights` decode to under the pinned setting. Empty for nothing.
  void setPinned(Range weights, std::vector<float> decoded);

  const Content& content() const { return content_; }
  bool showsPinned() const { return !pinned_.empty() && pinnedWeights_ == content_.weights; }

 signals:
  void blockChanged();

 protected:
  void draw() override;
  void paint(QPainter& painter) const override;
  void paintOverlay(QPainter& painter) const override;
  QString describe(QPointF point) const override;
  void keyPressEvent(QKeyEvent* event) override;
  void press(QPointF point) override;

 private:
  void follow();
  std::optional<Content> contentOf(Range weights) const;
  void paintLevels(QPainter& painter) const;
  std::optional<std::int64_t> positionAt(QPointF point) const;

  Selection& selection_;
  PackedPages& pages_;
  QString message_;
  QString codeName_;
  Scheme scheme_;
  Content content_;
  ResultPointer result_;  ///< That the content is of.
  Range pinnedWeights_;
  std::vector<float> pinned_;
};

}  // namespace quantscope
