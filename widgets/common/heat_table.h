#pragma once

#include <QTableView>
#include <optional>
#include <vector>

class QStandardItemModel;

namespace quantscope {

/// A grid of figures, each on the colour of its error. It fills its room, and scrolls beyond that.
class HeatTable : public QTableView {
  Q_OBJECT

 public:
  struct Cell {
    QString text;  ///< A cell without one is blank, and cannot be chosen.
    QString detail;
    QStringList tip;
    std::optional<double> sqnrDb;  ///< The lowest in the table gets the brightest colour.
    bool marked = false;
  };

  struct Row {
    QString title;
    std::vector<Cell> cells;
  };

  HeatTable(const QString& name, const QString& title);

  /// The current cell and the scrolling stay, as far as they can.
  void setCells(const QStringList& columns, const std::vector<Row>& rows);

 signals:
  /// By a click, Enter or the space bar.
  void chosen(int row, int column);

 protected:
  void keyPressEvent(QKeyEvent* event) override;
  void resizeEvent(QResizeEvent* event) override;

 private:
  void fitSections();

  QStandardItemModel* cells_;
  std::vector<int> leastWidths_;
  bool hasDetails_ = false;
};

}  // namespace quantscope
