#include "widgets/inspector/inspector.h"

#include <QBoxLayout>
#include <QTabBar>

#include "widgets/bytes/byte_panel.h"
#include "widgets/common/cards.h"
#include "widgets/common/labels.h"
#include "widgets/common/segmented_control.h"
#include "widgets/common/theme.h"
#include "widgets/inspector/byte_glimpse.h"
#include "widgets/inspector/distribution_panel.h"
#include "widgets/inspector/figure_row.h"
#include "widgets/plots/pinned.h"

namespace quantscope {

Inspector::Inspector(const ResultStore& store, Selection& selection, PackedPages& pages)
    : store_(store),
      selection_(selection),
      pages_(pages),
      tabs_(new QTabBar),
      title_(new ElidedLabel("", Qt::ElideMiddle)),
      remark_(new ElidedLabel("muted")),
      feedback_(new ElidedLabel("muted")),
      scope_(new SegmentedControl("scope", {"Layer", "Whole model"})),
      figures_(new FigureRow(store)),
      warnings_(new ElidedLabel("warning")),
      distributions_(new DistributionPanel),
      glimpse_(new ByteGlimpse(pages)),
      bytes_(new BytePanel(store, selection, pages)) {
  setLook(this, "card");
  tabs_->setObjectName("tabs");
  tabs_->setAccessibleName("Views of the selected tensor");
  tabs_->setDrawBase(false);
  title_->setObjectName("subject");
  title_->setFont(scaledFont(1.1, true));
  scope_->setAccessibleName("What the figures and plots cover");
  remark_->setObjectName("remark");
  feedback_->setObjectName("feedback");
  warnings_->setObjectName("warnings");

  QBoxLayout* heading = inRow({{title_, 1}, tabs_, scope_}, 16);
  QBoxLayout* column = inColumn({heading,
                                 remark_,
                                 feedback_,
                                 figures_,
                                 warnings_,
                                 {distributions_, 1},
                                 glimpse_,
                                 {bytes_, 1}},
                                6);
  column->insertSpacing(column->indexOf(distributions_), 2);
  column->setContentsMargins(14, 6, 10, 8);
  setLayout(column);
  tabs_->insertTab(kOverview, "Overview");
  tabs_->insertTab(kPlots, "Plots");
  tabs_->insertTab(kBytes, "Bytes");
  glimpse_->hide();

  connect(glimpse_, &QAbstractButton::clicked, this, [this] {
    tabs_->setFocus();
    showTab(kBytes);
  });
  connect(tabs_, &QTabBar::currentChanged, this, &Inspector::showTab);
  connect(scope_, &SegmentedControl::chosen, this, &Inspector::refresh);
  connect(&store, &ResultStore::modelChanged, this, &Inspector::refresh);
  connect(&store, &ResultStore::planned, this, &Inspector::refresh);
  connect(&store, &ResultStore::changed, this, &Inspector::refreshIfChanged);
  connect(&selection, &Selection::tensorChanged, this, [this] {
    scope_->setCurrent(0);
    refresh();
  });
  connect(&selection, &Selection::weightPicked, this, &Inspector::markPicked);
  connect(&pages, &PackedPages::arrived, this, &Inspector::markPicked);
  connect(figures_, &FigureRow::weightRequested, this,
          [this](std::size_t tensor, std::int64_t weight) {
            selection_.selectTensor(tensor);
            revealBytes();
            selection_.pickWeight(weight);
          });
  refresh();
}

void Inspector::setPinned(const ResultStore& pinned) {
  pinned_ = &pinned;
  connect(&pinned, &ResultStore::modelChanged, this, &Inspector::refresh);
  connect(&pinned, &ResultStore::completed, this, &Inspector::refresh);
  refresh();
}

void Inspector::showTab(int tab) {
  if (tab < kOverview || tab > kBytes) return;
  tabs_->setCurrentIndex(tab);
  distributions_->setVisible(tab != kBytes);
  glimpse_->setVisible(tab == kPlots);
  bytes_->setVisible(tab != kPlots);
}

void Inspector::askForWeight() {
  revealBytes();
  bytes_->focusGoTo();
}

void Inspector::showEvent(QShowEvent* event) {
  QFrame::showEvent(event);
  markPicked();
}

void Inspector::revealBytes() {
  if (tabs_->currentIndex() == kPlots) showTab(kOverview);
}

bool Inspector::showsModel() const { return scope_->current() == 1; }

void Inspector::refresh() {
  const auto tensor = selection_.tensor();
  const auto subjectIn = [&](const ResultStore& store) {
    return showsModel() ? subjectOfModel(store) : subjectOfTensor(store, tensor);
  };
  const Subject subject = subjectIn(store_);
  const Subject pinned = isPinned(store_, pinned_) ? subjectIn(*pinned_) : Subject();
  shownResult_ = tensor ? store_.result(*tensor) : nullptr;
  shownStale_ = subject.stale;
  title_->setText(subject.title);
  remark_->setText(subject.remark);
  remark_->setVisible(!subject.remark.isEmpty());
  feedback_->setText(subject.feedback);
  feedback_->setVisible(!subject.feedback.isEmpty());
  warnings_->setText(subject.warnings.join(" · "));
  warnings_->setVisible(!subject.warnings.isEmpty());
  figures_->setSubject(subject, pinned);
  distributions_->setSubject(subject, pinned);
  markPicked();
}

void Inspector::markPicked() {
  const auto tensor = selection_.tensor();
  const bool marked = isVisible() && !showsModel() && tensor && store_.statistics(*tensor) &&
                      pages_.result() == store_.result(*tensor);
  distributions_->setPicked(marked ? pages_.weightAt(selection_.weight()) : std::nullopt);
}

void Inspector::refreshIfChanged() {
  // Most arriving results are of other tensors, and not worth four new plots.
  const auto tensor = selection_.tensor();
  if (showsModel()) {
    if (shownStale_ == store_.isComplete()) refresh();
  } else if (tensor) {
    if (shownResult_ != store_.result(*tensor) || shownStale_ != store_.isStale(*tensor)) refresh();
  }
}

}  // namespace quantscope
