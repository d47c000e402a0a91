#include "widgets/explore/finding_list.h"

#include <QPainter>
#include <QScrollBar>
#include <QStyledItemDelegate>
#include <utility>

#include "engine/model/tensor_titles.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"

namespace quantscope {
namespace {

enum ItemRole { TitleRole = Qt::UserRole, TensorRole, ExplanationRole, RemedyRole };

constexpr int kFindingPadding = 8;
constexpr std::size_t kMostNamedAlike = 12;

/// Paints all texts itself, so that none is ever read as markup.
class FindingDelegate : public QStyledItemDelegate {
 public:
  explicit FindingDelegate(FindingList& list) : QStyledItemDelegate(&list), list_(list) {}

  QSize sizeHint(const QStyleOptionViewItem& option, const QModelIndex& index) const override {
    const QFontMetrics& metrics = option.fontMetrics;
    const int width = list_.viewport()->width();
    int height = 2 * metrics.height() + 2 * kFindingPadding;
    for (const int role : {ExplanationRole, RemedyRole}) {
      const QString text = index.data(role).toString();
      const QRect room(0, 0, width - indent(option) - kFindingPadding, 0);
      if (!text.isEmpty())
        height += metrics.boundingRect(room, Qt::TextWordWrap, text).height() + 4;
    }
    return {width, height};
  }

  void paint(QPainter* painter, const QStyleOptionViewItem& option,
             const QModelIndex& index) const override {
    const Theme& colors = theme();
    const bool severe = list_.findings()[index.row()].isSevere();
    const int line = option.fontMetrics.height();
    painter->save();
    if (option.state.testFlag(QStyle::State_Selected))
      painter->fillRect(option.rect, colors.selection);
    painter->setPen(option.state.testFlag(QStyle::State_HasFocus) ? colors.accent : colors.line);
    painter->drawLine(option.rect.bottomLeft(), option.rect.bottomRight());
    if (list_.isStale()) painter->setOpacity(kStaleOpacity);

    QRect text = option.rect.adjusted(indent(option), kFindingPadding, -kFindingPadding, 0);
    painter->setFont(scaledFont(1, true));
    painter->setPen(severe ? colors.warning : colors.muted);
    painter->drawText(QRect(option.rect.left(), text.top(), indent(option) - kFindingPadding, line),
                      Qt::AlignRight, QString::number(index.row() + 1));
    painter->setPen(severe ? colors.warning : colors.text);
    painter->drawText(text, Qt::TextSingleLine,
                      (severe ? "⚠ " : "") + index.data(TitleRole).toString());
    text.setTop(text.top() + line + 1);
    painter->setFont(option.font);
    painter->setPen(colors.accent);
    painter->drawText(text, Qt::TextSingleLine,
                      option.fontMetrics.elidedText(index.data(TensorRole).toString(),
                                                    Qt::ElideMiddle, text.width()));
    text.setTop(text.top() + line + 3);
    painter->setPen(colors.text);
    const QString remedy = index.data(RemedyRole).toString();
    QRect taken(text.topLeft(), QSize(0, -4));
    if (!remedy.isEmpty()) painter->drawText(text, Qt::TextWordWrap, remedy, &taken);
    text.setTop(text.top() + taken.height() + 4);
    painter->setPen(remedy.isEmpty() ? colors.text : colors.muted);
    painter->drawText(text, Qt::TextWordWrap, index.data(ExplanationRole).toString());
    painter->restore();
  }

 private:
  static int indent(const QStyleOptionViewItem& option) { return 2 * option.fontMetrics.height(); }

  const FindingList& list_;
};

}  // namespace

FindingList::FindingList() {
  setObjectName("findings");
  setAccessibleName("Findings");
  setItemDelegate(new FindingDelegate(*this));
  setFrameShape(QFrame::NoFrame);
  setResizeMode(QListView::Adjust);
  setWordWrap(true);
  setVerticalScrollMode(QAbstractItemView::ScrollPerPixel);
  setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
  // Coming and going, it would change the width that it is for. So it stays, and is only blanked.
  setVerticalScrollBarPolicy(Qt::ScrollBarAlwaysOn);
  verticalScrollBar()->setEnabled(false);
  connect(verticalScrollBar(), &QScrollBar::rangeChanged, this,
          [this](int, int most) { verticalScrollBar()->setEnabled(most > 0); });
  viewport()->setCursor(Qt::PointingHandCursor);

  const auto choose = [this](const QListWidgetItem* item) { emit chosen(findings_[row(item)]); };
  connect(this, &QListWidget::itemSelectionChanged, this, [this, choose] {
    if (!selectedItems().isEmpty()) choose(selectedItems().first());
  });
  connect(this, &QListWidget::itemClicked, this, choose);
  connect(this, &QListWidget::itemActivated, this, [this, choose](const QListWidgetItem* item) {
    choose(item);
    emit opened();
  });
}

void FindingList::setFindings(std::vector<Finding> findings, const PreparedModel& model) {
  removeFindings();
  findings_ = std::move(findings);
  const auto nameOf = [&](std::size_t tensor) {
    return toQString(nameWithModuleOf(model.tensors()[tensor]));
  };
  for (const Finding& finding : findings_) {
    QString place = nameOf(finding.tensor);
    QStringList alike;
    if (!finding.alike.empty()) {
      place += ", and " + countText(std::ssize(finding.alike), "more tensor");
      alike << "Also in:";
    }
    for (std::size_t at = 0; at < finding.alike.size() && at <= kMostNamedAlike; ++at) {
      alike << (at < kMostNamedAlike ? nameOf(finding.alike[at]) : "…");
    }
    const QString title = toQString(finding.title);
    const QString explanation = toQString(finding.explanation);
    const QString remedy = finding.remedy ? toQString(finding.remedy->text) : QString();
    auto* item = new QListWidgetItem(
        (title + ": " + place + ". " + explanation + ' ' + remedy).trimmed(), this);
    item->setData(RemedyRole, remedy);
    item->setData(TitleRole, title);
    item->setData(TensorRole, place);
    item->setData(ExplanationRole, explanation);
    item->setToolTip(plainToolTip(alike));
  }
}

void FindingList::removeFindings() {
  clear();
  findings_.clear();
}

void FindingList::setStale(bool stale) {
  if (std::exchange(stale_, stale) != stale) viewport()->update();
}

}  // namespace quantscope
