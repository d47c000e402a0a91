#pragma once

#include <QWidget>
#include <vector>

#include "engine/analysis/prepared_model.h"
#include "engine/recipe/recipe.h"

class QLabel;
class QPushButton;

namespace quantscope {

/// Loads and clears the files of a calibration, and names the measure that they give.
class CalibrationControl : public QWidget {
  Q_OBJECT

 public:
  using File = std::filesystem::path Preparation::*;

  /// The first of `calibrating` and `refine` get a button each, and the others a menu.
  CalibrationControl(const QList<QAction*>& calibrating, QAction& refine);

  /// A brief one leaves out the measure, and the buttons of files that are not loaded.
  void setBrief(bool brief);

  /// Of a prepared model.
  void setModel(const PreparedModel& model);

  /// Says so if the calibration changes no weight under this recipe, and none is refined.
  void setRecipe(const PreparedModel& model, const Recipe& recipe, bool isRefined);

 signals:
  /// An empty path clears it.
  void fileChosen(quantscope::CalibrationControl::File file, const std::filesystem::path& path,
                  const QString& what);
  void searchRequested();

 private:
  struct Slot {
    File file;
    QString title;
    QPushButton* load;
    QPushButton* clear;
  };

  void addActionRow(const QList<QAction*>& actions, QAction& refine);
  void addSlot(File file, const QString& name, const QString& title, const QString& explanation);
  void showSlots();

  bool brief_ = false;
  QLabel* purpose_;
  QLabel* measure_;
  QLabel* idle_;
  QPushButton* search_;
  std::vector<Slot> slots_;
  QString folder_;  ///< Of the last file.
};

}  // namespace quantscope
