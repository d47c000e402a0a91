#include "widgets/explore/stored_bits_card.h"

#include <QPushButton>
#include <cmath>

#include "engine/inspect/blocks.h"
#include "engine/inspect/scan.h"
#include "engine/inspect/shared_codes.h"
#include "widgets/common/cards.h"
#include "widgets/common/labels.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"

namespace quantscope {
namespace {

/// The highest bit first, in groups of eight, two to a line.
QString bitsHtml(const StoredItem& item, int width) {
  QString html;
  for (int bit = width; bit-- > 0;) {
    html += ((item.bits >> bit) & 1U) != 0 ? '1' : '0';
    if (bit > 0 && bit % 8 == 0) html += bit % 16 == 0 ? "<br>" : "&nbsp;";
  }
  return html;
}

}  // namespace

StoredBitsCard::StoredBitsCard(Selection& selection, PackedPages& pages)
    : selection_(selection),
      pages_(pages),
      title_(new ElidedLabel("heading")),
      values_(new ElidedLabel),
      fields_(plainLabel()),
      link_(new QPushButton("Show bytes")) {
  title_->setObjectName("pickedWeight");
  title_->setFixedHeight(fontMetrics().height() + 8);
  values_->setObjectName("pickedValues");
  values_->setToolTip("The original weight, what it decodes to, and their difference.");
  fields_->setObjectName("storedBits");
  fields_->setTextFormat(Qt::RichText);
  fields_->setTextInteractionFlags(Qt::TextSelectableByMouse);
  fields_->setAlignment(Qt::AlignTop);
  fields_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Ignored);
  link_->setObjectName("showBytes");
  link_->setToolTip("Show these bits among the packed bytes.");
  link_->setCursor(Qt::PointingHandCursor);
  setLook(link_, "link");
  setLayout(inColumn({inRow({{title_, 1}, link_}), values_, {fields_, 1}}, 4));

  connect(link_, &QPushButton::clicked, this, &StoredBitsCard::bytesRequested);
  connect(&selection, &Selection::weightPicked, this, &StoredBitsCard::follow);
  connect(&pages, &PackedPages::arrived, this, &StoredBitsCard::follow);
  setTensor(nullptr);
}

void StoredBitsCard::setTensor(const TensorInfo* tensor) {
  shape_ = tensor ? std::optional(tensor->shape) : std::nullopt;
  link_->setVisible(tensor != nullptr);
  if (tensor) return follow();
  for (QLabel* label : {title_, values_, fields_}) label->clear();
  result_.reset();
}

void StoredBitsCard::setStale(bool stale) {
  stale_ = stale;
  dimIfStale();
}

/// The bits of the result before stay until the pages of the next have come.
void StoredBitsCard::dimIfStale() {
  const bool fresh = !stale_ && result_ == pages_.result();
  for (QLabel* label : {title_, values_, fields_}) label->setEnabled(fresh);
}

void StoredBitsCard::follow() {
  const Layout* layout = pages_.layout();
  if (!isVisible() || !shape_ || !layout) return;
  const auto weight = pages_.weightAt(selection_.weight());
  if (!weight) return;
  const auto items = storedItemsOf(
      *layout, selection_.weight(),
      [this](int plane, std::int64_t offset) { return pages_.byteAt(plane, offset); });
  if (!items) return;
  result_ = pages_.result();
  dimIfStale();

  title_->setText("Weight " + positionText(*shape_, selection_.weight()));
  values_->setText(QString("%1 → %2, error %3")
                       .arg(numberText(weight->original, 5), numberText(weight->reading.decoded, 5),
                            numberText(weight->original - weight->reading.decoded)));
  const bool isCast = weightsPerScale(*layout) == 0;
  QString rows;
  QStringList places;
  for (const StoredItem& item : *items) {
    const Field& field = layout->fields()[item.field];
    if (field.role == Role::Multiplier) continue;  // It only names the codebook.
    const QString name = toQString(field.name);
    QString value = toQString(symbolsOf(*layout, field, item.value));
    if (value.isEmpty() && field.role == Role::Code && !isCast) {
      value = QString::number(numberOfCode(layout->scheme(), std::llround(item.value)));
    }
    if (value.isEmpty()) value = numberText(isCast ? weight->reading.decoded : item.value, 4);
    rows += QString(
                "<tr><td><nobr><font color=\"%1\">■</font>&nbsp;%2</nobr></td>"
                "<td align=\"right\"><tt>%3</tt></td><td align=\"right\">%4</td></tr>")
                .arg(fieldColor(item.field).name(), name.toHtmlEscaped(),
                     bitsHtml(item, field.bits), value);
    places << QString("%1: from bit %2 of byte %3 in %4")
                  .arg(name, QString::number(item.firstBit % 8),
                       "0x" + QString::number(item.firstBit / 8, 16),
                       toQString(layout->planes()[item.plane].name));
  }
  fields_->setText("<table width=\"100%\" cellspacing=\"0\" cellpadding=\"1\">" + rows +
                   "</table>");
  fields_->setToolTip(plainToolTip(places));
}

}  // namespace quantscope
