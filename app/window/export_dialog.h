#pragma once

#include <QDialog>
#include <memory>

#include "app/window/bridge.h"

class QComboBox;
class QLabel;
class QLineEdit;
class QPushButton;

namespace quantscope {

class Figure;
class ProgressStrip;

/// Shows the exact size of the file first, then writes it. Closing it stops the writing.
class ExportDialog : public QDialog {
  Q_OBJECT

 public:
  ExportDialog(Bridge& bridge, std::shared_ptr<const Model> model, Recipe recipe,
               const QString& folder, QWidget* parent);

  void done(int result) override;

 signals:
  void exported(const QString& path, std::int64_t bytes);

 private:
  void layOut();
  const Target& format() const;
  QString path() const;
  void followFormat();
  void followPath();
  void browse();
  void measure();
  void showPlan(const ExportPlan& plan);
  void write(bool replace);
  void showMessage(const QString& message, bool offerReplace = false);
  void enableControls();

  Bridge& bridge_;
  std::shared_ptr<const Model> model_;
  Recipe recipe_;
  bool sized_ = false;

  Figure* size_;
  QLabel* facts_;
  QWidget* form_;
  QComboBox* format_;
  QLineEdit* path_;
  QLabel* message_;
  ProgressStrip* progress_;
  QPushButton* export_;
  QPushButton* replace_;
};

}  // namespace quantscope
