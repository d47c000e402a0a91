#pragma once

#include <QMenu>
#include <QTimer>
#include <filesystem>
#include <functional>

#include "app/window/job.h"
#include "widgets/share/plot_image.h"

namespace quantscope {

class Document;
class ProgressStrip;

/// Saves plots, the table, the report and the analysis, and starts comparisons. It also gives every
/// plot of the window its context menu.
class ShareMenu : public QMenu {
  Q_OBJECT

 public:
  ShareMenu(Document& document, QWidget* window);

  // These are for the window to place. Each is enabled while it applies.
  QAction* compareAction() const { return compareFile_; }
  QAction* compareFolderAction() const { return compareFolder_; }
  QAction* unmatchedAction() const { return unmatched_; }
  QAction* endComparisonAction() const { return endComparison_; }

  /// Whether a file is being written or compared.
  bool isBusy() const { return job_.isBusy(); }

  /// Measures the file or folder at `other` against the open model.
  void compareWith(const std::filesystem::path& other);

 signals:
  void notice(const QString& message);
  void failed(const QString& message);

 protected:
  bool eventFilter(QObject* watched, QEvent* event) override;

 private:
  enum class Text { Csv, Json, Report };
  using PathReceiver = std::function<void(const std::filesystem::path&)>;

  void addSavingActions();
  void makeComparingActions();
  void makeProgressDialog();
  void enableActions();
  void listPlots();
  void addPlotActions(QMenu& menu, QWidget& plot);

  /// `kind` names the sort of file, and `suffix` ends the name that is suggested.
  void askWhereToSave(const QString& kind, const QString& suffix, const PathReceiver& receiver);
  void askWhatToCompare(bool folder);

  void savePlot(QWidget& plot, ImageFormat format);
  void saveText(Text text, const std::filesystem::path& path);
  void saveAnalysis(bool withSweep, const std::filesystem::path& path);

  /// Runs `work`, which writes `path` and returns nothing of use, and says when it is done.
  template <typename Work>
  void write(const std::filesystem::path& path, Work work);

  Document& document_;
  QWidget* window_;
  Job job_;
  QString folder_;
  QMenu* plots_ = nullptr;
  QList<QAction*> needResults_;
  QAction* compareFile_ = nullptr;
  QAction* compareFolder_ = nullptr;
  QAction* unmatched_ = nullptr;
  QAction* endComparison_ = nullptr;
  ProgressStrip* progress_ = nullptr;
  QTimer progressDelay_;
};

}  // namespace quantscope
