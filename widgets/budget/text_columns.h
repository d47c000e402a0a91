#pragma once

#include <QStringList>
#include <QWidget>

class QLabel;

namespace quantscope {

/// A few rows of plain text under their captions. All columns but the first are of figures.
class TextColumns : public QWidget {
  Q_OBJECT

 public:
  struct Column {
    QString name;  ///< Of its label, which has a line for each row.
    QString caption;
  };

  explicit TextColumns(const QList<Column>& columns);

  void setCaption(int column, const QString& caption);

  /// It is hidden while there are none.
  void setRows(const QList<QStringList>& rows);
  const QList<QStringList>& rows() const { return rows_; }

 private:
  QList<QLabel*> captions_;
  QList<QLabel*> lines_;
  QList<QStringList> rows_;
};

}  // namespace quantscope
