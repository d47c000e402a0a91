#pragma once

#include <QFrame>
#include <QStringList>

class QButtonGroup;

namespace quantscope {

/// A row of a few choices, all in sight, of which one is on.
class SegmentedControl : public QFrame {
  Q_OBJECT

 public:
  explicit SegmentedControl(const QString& name, const QStringList& choices = {});

  void setChoices(const QStringList& choices);
  const QStringList& choices() const { return choices_; }
  void setCurrent(int index);
  int current() const;

 signals:
  /// Only the user's own choices are announced.
  void chosen(int index);

 private:
  QButtonGroup* buttons_;
  QStringList choices_;
};

}  // namespace quantscope
