#pragma once

#include <QMenu>
#include <QTimer>
#include <filesystem>
#include <functional>

#include "app/window/document.h"
#include "widgets/share/plot_image.h"

namespace quantscope {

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
  bool isBusy() const { return sharing_.isBusy(); }

  /// Measures the file or folder at `other` against the open model.
  void compareWith(const std::filesystem::path& other);

 signals:
  void notice(const QString& message);
  void failed(const QString& message);

 protected:
  bool eventFilter(QObject* watched, QEvent* event) override;

 private:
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
  void saveReport(ReportRequest::Format format, bool sweeps, const std::filesystem::path& path);

  /// Runs a request that gives the path which it has written, and says when it is done.
  template <typename Request>
  void write(Request request);

  Document& document_;
  QWidget* window_;
  RequestTracker sharing_{document_.scheduler()};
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
