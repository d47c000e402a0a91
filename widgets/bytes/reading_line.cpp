#include "widgets/bytes/reading_line.h"

#include <QCheckBox>
#include <algorithm>

#include "widgets/common/cards.h"
#include "widgets/common/labels.h"
#include "widgets/common/wording.h"

namespace quantscope {
namespace {

constexpr std::int64_t kMostValues = 64;

}  // namespace

ReadingLine::ReadingLine(PackedPages& pages, const BitMarks& marks)
    : pages_(pages),
      marks_(marks),
      balanced_(new QCheckBox("Balanced")),
      literal_(new QCheckBox("Literal")),
      values_(new ElidedLabel("muted")) {
  setObjectName("readingLine");
  balanced_->setObjectName("balanced");
  balanced_->setToolTip("Subtract the bias that each code is stored with.");
  balanced_->setChecked(ReadingMode().balanced);
  literal_->setObjectName("literal");
  literal_->setToolTip("Do not multiply by the scale.");
  values_->setObjectName("readings");
  values_->setAccessibleName("The picked weight and the rest of its block");
  values_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
  setLayout(inRow({balanced_, literal_, {values_, 1}}, 12));

  connect(balanced_, &QCheckBox::toggled, this, &ReadingLine::refresh);
  connect(literal_, &QCheckBox::toggled, this, &ReadingLine::refresh);
  connect(&pages, &PackedPages::arrived, this, &ReadingLine::refresh);
}

void ReadingLine::refresh() {
  const Layout* layout = pages_.layout();
  values_->setEnabled(!marks_.stale);
  if (!layout) return;
  setHidden(!codeBiasOf(layout->scheme()));
  if (isHidden()) return;

  const CodeReader reader(layout->scheme(), {balanced_->isChecked(), literal_->isChecked()});
  const std::int64_t end =
      std::min(layout->weightsOf(layout->blockOf(marks_.weight)).end, marks_.weight + kMostValues);
  QStringList values;
  for (std::int64_t at = marks_.weight; at < end; ++at) {
    const auto weight = pages_.weightAt(at);
    if (!weight) break;
    values << numberText(reader.valueOf(weight->reading, at % layout->matrix().columns));
  }
  values_->setText(toQString(reader.formula()) + " =  " + values.join("   "));
}

}  // namespace quantscope
