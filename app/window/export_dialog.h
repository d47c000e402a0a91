#pragma once

#include <QDialog>
#include <optional>
#include <vector>

#include "app/window/export_writer.h"

class QCheckBox;
class QComboBox;
class QLabel;
class QMainWindow;
class QPushButton;

namespace quantscope {

class ExportCard;
class ExportPath;
class ProgressStrip;

/// Shows exactly what an export would write. While it writes that it is hidden, with its progress
/// in the status line, and it comes back only if the export does not finish.
class ExportDialog : public QDialog {
  Q_OBJECT

 public:
  /// It takes the document's setting as it is now. Without a target it proposes a format that a
  /// runtime loads, if it finds one. The meter pauses while a folder is tried.
  ExportDialog(Document& document, RefineActions& refinement, QualityMeter& meter,
               const QString& folder, QMainWindow& window);

  void done(int result) override;
  void reject() override;
  bool isWriting() const { return writer_.isBusy(); }

 signals:
  void exported(const QString& path, std::int64_t bytes, const QString& trial);

 private:
  enum class Offer { None, Replace, NearestScheme };

  void nameControls();
  void layOut();
  void watchMeasuring();
  void watchWriting();
  const Target& format() const;
  const Catalogue& opened() const;
  bool isFolder() const;

  /// Moves on to the next format to propose, if there is one.
  bool proposeAnother();
  void followFormat();
  void followPath();
  void suggestName(const QString& extension);
  void adoptNearest();

  /// Says why the format cannot hold the model or the recipe, if that is so.
  bool showRefusal();
  void measure();

  /// Some formats write something else under another extension.
  bool isPlanOutdated() const;
  void showPlan(ExportPlan plan);
  bool breaksStrictness() const;
  void offerRefining();
  ExportRequest requestToWrite(bool replace) const;
  void copyCommand();
  void write(bool replace);
  void showActivity(const QString& activity);
  void showMessage(const QString& message, Offer offer = Offer::None);
  void showReadiness();
  void enableControls();

  Document& document_;
  RefineActions& refinement_;
  QualityMeter& meter_;
  const RequestInputs inputs_;
  Recipe recipe_;  ///< That of `inputs_`, or the nearest to it that the format holds.
  std::vector<const Target*> proposals_;  ///< Those still to try. None once the user has chosen.
  std::optional<ExportPlan> plan_;
  /// For the format, once a plan has told its extension. The device remembers this one's results.
  ModelPointer prepared_;
  std::filesystem::path measuredFor_;
  bool failedToMeasure_ = false;  ///< Which may be the name's fault.

  QWidget* form_;
  QComboBox* format_;
  QLabel* about_;
  QLabel* pathLabel_;
  ExportPath* path_;
  QCheckBox* refine_;
  QCheckBox* strict_;
  QCheckBox* trial_;
  ExportCard* card_;
  QLabel* message_;
  ProgressStrip* progress_;
  ProgressStrip* statusProgress_;  ///< In the window's status line.
  QPushButton* copy_;
  QPushButton* cancel_;
  QPushButton* export_;
  QPushButton* replace_;
  QPushButton* nearest_;
  RequestTracker measuring_;
  ExportWriter writer_;
};

}  // namespace quantscope
