#pragma once

#include <QWidget>
#include <filesystem>
#include <optional>
#include <vector>

#include "app/window/quality_meter.h"
#include "engine/planner/rival_file.h"
#include "widgets/budget/budget_plot.h"

class QLabel;
class QPushButton;
class QTreeWidget;

namespace quantscope {

class ProgressStrip;

/// Other people's quantizations of the model. It reads each, runs it, and sets it against the
/// current setting.
class RivalPanel : public QWidget {
  Q_OBJECT

 public:
  RivalPanel(Document& document, QualityMeter& meter);

  /// A file that is dropped on `widget` becomes a rival.
  void takeDropsOn(QWidget& widget);

  /// Where the plot's axis is a divergence, a file that was run stands at its measured one, and so
  /// does the current setting beside it. Otherwise a file stands at its loss, as the plans do.
  std::vector<BudgetPlot::Rival> marks() const;

  /// What is being done to beat a file, or nothing.
  void showStep(const QString& step);

 signals:
  void added();
  void changed();
  void mixtureChosen(const quantscope::Recipe& recipe);
  void challenged(const quantscope::Budget& budget);

 protected:
  bool eventFilter(QObject* watched, QEvent* event) override;

 private:
  struct Rival {
    std::filesystem::path path;
    QString status;                 ///< The signature of the file, as it was measured.
    std::optional<RivalFile> file;  ///< As read for the document's present model.
    std::optional<Quality> quality;
    QString failure;
    bool isNew = false;  ///< Whether the user has just added it.
  };

  void layOut();
  void watchDocument();
  void restore();
  void save();
  void add(const std::filesystem::path& path);
  void removeChosen();
  void advance();
  void read(const Rival& rival);
  void run(const Rival& rival);
  void fail(const QString& message);
  Rival* rivalAt(const std::filesystem::path& path);
  Rival* chosen();
  const Quality* ownQuality() const;
  void showRivals();
  void showChosen();

  Document& document_;
  QualityMeter& meter_;
  QTreeWidget* list_;
  QLabel* mixture_;
  QLabel* verdict_;
  QPushButton* add_;
  QPushButton* remove_;
  QPushButton* pin_;
  QPushButton* use_;
  QPushButton* beat_;
  ProgressStrip* progress_;

  std::vector<Rival> rivals_;
  QString input_;  ///< The signature of what their qualities were measured on.
  QString step_;
  std::filesystem::path inWork_;
  RequestTracker working_{document_.scheduler()};
};

}  // namespace quantscope
