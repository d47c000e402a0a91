#pragma once

#include <QWidget>

class QButtonGroup;

namespace quantscope {

/// A few choices in rows, of which at most one is taken.
class ChoiceList : public QWidget {
  Q_OBJECT

 public:
  struct Choice {
    QString title;
    QString note;   ///< Small. It gives way where room is short.
    QString value;  ///< At the right.
    QString toolTip;
  };

  explicit ChoiceList(const QString& name);

  /// Shows a state without announcing it. `current` is -1 for none.
  void setChoices(const QList<Choice>& choices, int current);
  QStringList titles() const;

 signals:
  void chosen(int index);

 private:
  class Row;

  QButtonGroup* rows_;
};

}  // namespace quantscope
