#pragma once

#include <QWidget>
#include <filesystem>
#include <optional>

#include "app/window/quality_meter.h"
#include "engine/session/graph_request.h"

class QLabel;
class QPushButton;

namespace quantscope {

class ProgressStrip;
class TextTable;

/// Has ONNX Runtime run an ONNX model on the user's samples, and lists how far each output moves.
/// While it is in sight and measuring is live, it follows the setting.
class GraphPanel : public QWidget {
  Q_OBJECT

 public:
  GraphPanel(Document& document, const QualityMeter& meter);

  /// A .npz file, or a folder of them.
  void setSamples(const std::filesystem::path& samples);

 protected:
  void showEvent(QShowEvent* event) override;

 private:
  /// What the figures of one run are of.
  struct Subject {
    ModelPointer model;  ///< Unaligned, and so the same for every recipe.
    Recipe recipe;
    bool operator==(const Subject&) const = default;
  };
  struct Measured {
    Subject subject;
    GraphEvaluation evaluation;
  };

  void layOut();
  void chooseSamples(bool folder);
  void restore();
  void endRun(const QString& why);

  std::optional<Subject> subjectFor(const std::optional<Recipe>& recipe) const;
  std::optional<Subject> nextSubject() const;
  void advance();
  void showFigures();

  Document& document_;
  const QualityMeter& meter_;
  QLabel* state_;
  QPushButton* measure_;
  ProgressStrip* progress_;
  TextTable* table_;

  std::filesystem::path samples_;
  std::optional<Measured> current_;
  std::optional<Measured> pinned_;
  std::optional<Subject> asked_;  ///< By the user, where measuring is not live.
  std::optional<Subject> running_;
  std::optional<Subject> ended_;  ///< Failed or stopped, and not run again unasked.
  QString whyEnded_;
  RequestTracker tracker_{document_.scheduler()};
};

}  // namespace quantscope
