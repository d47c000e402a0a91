#pragma once

#include <QStringList>
#include <QTableView>
#include <functional>
#include <vector>

namespace quantscope {

/// A read-only list of plain text, whose rows are worded only as they come into view.
class TextTable : public QTableView {
 public:
  struct Heading {
    QString heading;
    int width = 0;  ///< In digits. The last column takes what is left.
    bool isNumber = false;
    QString explanation;
  };
  using RowSource = std::function<QStringList(int row)>;

  TextTable(const QString& name, const QString& title, std::vector<Heading> headings);

  void setRows(int count, RowSource source);
  void clear() { setRows(0, {}); }

 protected:
  /// Copy takes the selected rows whole, with tabs between the cells.
  void keyPressEvent(QKeyEvent* event) override;

 private:
  class Rows;
  Rows* rows_;
};

}  // namespace quantscope
