#pragma once

#include <QDialog>
#include <optional>

#include "app/window/request_tracker.h"
#include "engine/hub/download.h"

class QLabel;
class QLineEdit;
class QPushButton;

namespace quantscope {

class Document;
class ProgressStrip;

/// Opens a model by its name. For one that the cache lacks it shows the size, and then downloads
/// it. Each of those two steps waits for a click, so a mistyped path is sent nowhere.
class HubDialog : public QDialog {
 public:
  /// It deletes itself when it closes, which stops its download.
  HubDialog(Document& document, QWidget* window, const QString& name = {});

 private:
  void forget();
  void proceed();
  void lookUp();
  void download();
  void openModel();
  void showState(const QString& text);
  std::filesystem::path path() const;

  Document& document_;
  QLineEdit* name_;
  QLabel* state_;
  ProgressStrip* progress_;
  QPushButton* proceed_;
  std::optional<hub::Download> found_;
  RequestTracker requests_;
};

}  // namespace quantscope
