#pragma once

#include <QJsonObject>
#include <QObject>

namespace quantscope {

/// What pages keep in the project, each under a name of its own. A page reads its part when it is
/// made and on `replaced`, and sets it after each change.
class PageStates : public QObject {
  Q_OBJECT

 public:
  /// What the user has chosen on a page. It is empty until it is set.
  QJsonObject choicesOf(const QString& page) const { return choices_[page].toObject(); }
  void setChoicesOf(const QString& page, const QJsonObject& choices);

  /// What a page has measured. It does not come back once a file that the project names has
  /// changed. The page itself must note the recipe or the budget that a figure belongs to.
  QJsonObject resultsOf(const QString& page) const { return results_[page].toObject(); }
  void setResultsOf(const QString& page, const QJsonObject& results);

  /// Of all pages, by their names.
  const QJsonObject& choices() const { return choices_; }
  const QJsonObject& results() const { return results_; }

  /// The document calls these around the opening of a model or a project. What pages set in between
  /// is their reaction to the new model, and is ignored.
  void beginReplacing(QJsonObject choices, QJsonObject results);
  void endReplacing();

 signals:
  void changed();

  /// The document has its new model and setting by now.
  void replaced();

 private:
  void set(QJsonObject& all, const QString& page, const QJsonObject& state);

  QJsonObject choices_;
  QJsonObject results_;
  bool isReplacing_ = false;
};

}  // namespace quantscope
