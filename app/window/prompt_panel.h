#pragma once

#include <QWidget>

#include "app/window/quality_meter.h"
#include "engine/session/evaluate_request.h"

class QLabel;
class QLineEdit;
class QPlainTextEdit;
class QPushButton;

namespace quantscope {

/// Answers a prompt from the original and the quantized model. While it is in sight, the answers
/// follow the setting.
class PromptPanel : public QWidget {
  Q_OBJECT

 public:
  PromptPanel(Document& document, QualityMeter& meter);

 protected:
  void showEvent(QShowEvent* event) override;

 private:
  void ask();
  void answer();
  void followSetting();
  void showAnswers(const Answers& answers, bool complete);
  void showNote(const QString& note, bool warning = false);

  Document& document_;
  QualityMeter& meter_;
  QLineEdit* prompt_;
  QPushButton* ask_;
  QPlainTextEdit* original_;
  QPlainTextEdit* quantized_;
  QLabel* note_;

  QString asked_;
  RequestInputs answered_;  ///< The setting of the last request.
  RefinedPointer answeredWith_;
  RequestTracker answering_{document_.scheduler()};
};

}  // namespace quantscope
