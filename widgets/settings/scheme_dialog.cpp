#include "widgets/settings/scheme_dialog.h"

#include <QBoxLayout>
#include <QPushButton>

#include "widgets/common/cards.h"
#include "widgets/common/controls.h"
#include "widgets/common/labels.h"
#include "widgets/settings/scheme_editor.h"

namespace quantscope {

SchemeDialog::SchemeDialog(const QString& subject, const OptionalScheme& choice,
                           const Target* target, QWidget* parent)
    : QDialog(parent) {
  setWindowTitle("Set the scheme");
  setAttribute(Qt::WA_DeleteOnClose);
  auto* title = new ElidedLabel("heading", Qt::ElideMiddle);
  title->setObjectName("schemeSubject");
  title->setText(subject);
  title->setFixedWidth(fontMetrics().horizontalAdvance('0') * 36);
  auto* editor = new SchemeEditor;
  editor->setTarget(target);
  editor->setChoice(choice);
  QPushButton* keep = makeButton("keep", "Leave unquantized", "Store the weights as they are.");
  QPushButton* cancel = makeButton("cancel", "Cancel", "Take back these changes.");
  QPushButton* done = makeButton("done", "Done", {}, "primary");
  for (QPushButton* button : {keep, cancel, done}) button->setAutoDefault(true);
  done->setDefault(true);

  QBoxLayout* buttons = inRow({keep, cancel, done});
  buttons->insertStretch(1);
  auto* column = new QVBoxLayout(this);
  column->setSpacing(12);
  column->addWidget(title);
  column->addWidget(editor);
  column->addStretch();
  column->addLayout(buttons);

  connect(editor, &SchemeEditor::edited, this, [this, editor] { emit chosen(editor->choice()); });
  connect(cancel, &QPushButton::clicked, this, &QDialog::reject);
  connect(keep, &QPushButton::clicked, this, [this] {
    emit chosen(std::nullopt);
    accept();
  });
  connect(done, &QPushButton::clicked, this, [this, editor] {
    if (editor->showsMistake() || editor->isReading()) return;
    emit chosen(editor->choice());
    accept();
  });
  editor->focusText();
  // Over the settings, which leaves the results in sight.
  move(parent->mapToGlobal(QPoint(0, 4 * fontMetrics().height())));
}

bool SchemeDialog::focusNextPrevChild(bool next) { return focusNextByLayout(*this, next); }

}  // namespace quantscope
