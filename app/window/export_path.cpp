#include "app/window/export_path.h"

#include <QDir>
#include <QFileDialog>
#include <utility>

namespace quantscope {

ExportPath::ExportPath(QString folder) : folder_(std::move(folder)) {
  setObjectName("path");
  connect(this, &QLineEdit::textEdited, this, &ExportPath::chosen);
}

QString ExportPath::path() const {
  const QString typed = text().trimmed();
  return typed.startsWith("~/") ? QDir::homePath() + typed.mid(1) : typed;
}

void ExportPath::suggest(const QString& name, const QString& extension) {
  const QString before = std::exchange(extension_, extension);
  QString typed = text();
  if (typed == suggestion_) {
    suggestion_ = QDir(folder_).filePath(name + extension);
    setText(suggestion_);
  } else if (before != extension && !typed.isEmpty()) {
    if (typed.endsWith(before, Qt::CaseInsensitive)) typed.chop(before.size());
    setText(typed.endsWith(extension, Qt::CaseInsensitive) ? typed : typed + extension);
  }
}

void ExportPath::browse(const QString& title) {
  auto* dialog = new QFileDialog(window(), title, path());
  dialog->setAttribute(Qt::WA_DeleteOnClose);
  dialog->setAcceptMode(QFileDialog::AcceptSave);
  dialog->setOption(QFileDialog::DontConfirmOverwrite);  // Export asks.
  dialog->setDefaultSuffix(extension_);
  connect(dialog, &QFileDialog::fileSelected, this, [this](const QString& file) {
    setText(file);
    emit chosen();
  });
  dialog->open();
}

}  // namespace quantscope
