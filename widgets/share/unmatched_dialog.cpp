#include "widgets/share/unmatched_dialog.h"

#include <QBoxLayout>
#include <QPushButton>

#include "engine/analysis/fixed_results.h"
#include "widgets/common/labels.h"
#include "widgets/common/wording.h"
#include "widgets/share/text_table.h"

namespace quantscope {

UnmatchedDialog::UnmatchedDialog(const std::shared_ptr<const FixedResults>& comparison,
                                 QWidget* parent)
    : QDialog(parent) {
  setWindowTitle("Unmatched tensors");
  setAttribute(Qt::WA_DeleteOnClose);
  QLabel* about = wrappingLabel();
  about->setText(toQString(comparison->description) + " No figure counts the tensors below.");
  auto* table = new TextTable("unmatched", windowTitle(),
                              {{"Tensor", 36}, {"File", 9}, {"Shape", 16, true}, {"Reason", 30}});
  table->setRows(static_cast<int>(comparison->unmatched.size()), [comparison](int row) {
    const Unmatched& tensor = comparison->unmatched[row];
    return QStringList{toQString(tensor.name), tensor.inOriginal ? "original" : "other",
                       shapeText(tensor.shape), toQString(tensor.reason)};
  });
  auto* close = new QPushButton("Close");
  connect(close, &QPushButton::clicked, this, &QDialog::accept);

  auto* column = new QVBoxLayout(this);
  column->setContentsMargins(20, 16, 20, 16);
  column->addWidget(about);
  column->addWidget(table, 1);
  column->addWidget(close, 0, Qt::AlignRight);
  resize(fontMetrics().horizontalAdvance('0') * 112, fontMetrics().height() * 26);
}

}  // namespace quantscope
