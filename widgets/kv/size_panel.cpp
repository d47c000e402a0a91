#include "widgets/kv/size_panel.h"

#include <QComboBox>
#include <stdexcept>
#include <utility>

#include "widgets/common/cards.h"
#include "widgets/common/kv_type_box.h"
#include "widgets/common/labels.h"
#include "widgets/common/readout.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"

namespace quantscope {

KvSizePanel::KvSizePanel()
    : context_(new QComboBox),
      type_(new KvTypeBox("kvType")),
      size_(new FigureReadout("kvSize", "KV cache",
                              "The keys and values of one sequence that fills the context.", 1.3)),
      perToken_(new FigureReadout("kvPerToken", "Per token",
                                  "What each token adds, until a sliding window is full.", 1.3)),
      total_(
          new FigureReadout("kvTotal", "With the weights",
                            "The cache, and the model under the current setting. A runtime needs "
                            "working memory on top.",
                            1.3)),
      description_(wrappingLabel("muted")) {
  setLook(this, "card");
  context_->setObjectName("kvContext");
  context_->setAccessibleName("Context");
  context_->setToolTip("In tokens, as 4096 or 32k.");
  context_->setEditable(true);
  context_->setCompleter(nullptr);
  context_->setInsertPolicy(QComboBox::NoInsert);
  context_->setMinimumContentsLength(6);
  for (std::int64_t tokens = 1 << 10; tokens <= 1 << 20; tokens *= 2) {
    context_->addItem(toQString(formatContext(tokens)));
  }
  description_->setObjectName("kvDescription");

  const auto captioned = [](const char* caption, QWidget* control) {
    QBoxLayout* column = inColumn({plainLabel(caption, "muted"), control}, 2);
    column->insertStretch(0);
    column->addStretch();
    return column;
  };
  QBoxLayout* row = inRow({captioned("Context", context_), captioned("Type", type_)}, 16);
  for (FigureReadout* figure : {size_, perToken_, total_}) row->addWidget(figure);
  row->addWidget(description_, 1);
  row->setContentsMargins(10, 8, 10, 8);
  setLayout(row);

  connect(context_, &QComboBox::currentTextChanged, this, &KvSizePanel::refresh);
  connect(type_, &QComboBox::currentIndexChanged, this, &KvSizePanel::refresh);
  connect(type_, &QComboBox::activated, this, &KvSizePanel::typeChosen);
  refresh();
}

void KvSizePanel::setShape(KvShape shape) {
  shape_ = std::move(shape);
  const QString context = toQString(formatContext(shape_->usualContext()));
  context_->setCurrentIndex(context_->findText(context));
  context_->setCurrentText(context);
  refresh();
}

void KvSizePanel::clearShape(const QString& why) {
  shape_.reset();
  whyNone_ = why;
  refresh();
}

void KvSizePanel::offerTypesOf(const Target* target) {
  type_->offerTypesOf(target);
  refresh();
}

void KvSizePanel::setWeightBytes(std::optional<std::int64_t> bytes) {
  if (std::exchange(weightBytes_, bytes) != bytes) refresh();
}

const KvType& KvSizePanel::type() const { return type_->type(); }

void KvSizePanel::setType(std::string_view name) { type_->setType(name); }

void KvSizePanel::refresh() {
  for (FigureReadout* figure : {size_, perToken_, total_}) figure->setValue("–", false);
  context_->setEnabled(shape_.has_value());
  setLook(description_, "muted");
  if (!shape_) return description_->setText(whyNone_);
  try {
    const std::int64_t tokens = parseContext(context_->currentText().toStdString());
    const std::int64_t bytes = kvCacheBytes(*shape_, tokens, type());
    size_->setValue(bytesText(bytes), false);
    perToken_->setValue(bytesText(kvBytesPerToken(*shape_, type())), false);
    if (weightBytes_) total_->setValue(bytesText(bytes + *weightBytes_), false);
    QStringList sentences{toQString(shape_->text()) + '.'};
    for (const std::string& note : shape_->notes) sentences << toQString(note);
    sentences << toQString(shape_->contextWarning(tokens));
    description_->setText(sentences.join(' ').trimmed());
  } catch (const std::invalid_argument& error) {
    setLook(description_, "warning");
    description_->setText(toQString(error.what()));
  }
}

}  // namespace quantscope
