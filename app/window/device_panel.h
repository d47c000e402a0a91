#pragma once

#include <QWidget>
#include <memory>
#include <optional>

#include "app/window/quality_meter.h"
#include "engine/session/fit_request.h"

class QLabel;
class QLineEdit;
class QPushButton;

namespace quantscope {

class KvTypeBox;
class ProgressStrip;
class TextColumns;

/// The KV cache that budgets leave room for, and the search for its best type in a device's memory.
class DevicePanel : public QWidget {
  Q_OBJECT

 public:
  DevicePanel(Document& document, QualityMeter& meter);

  /// `explanation` says what the cache holds, or why its shape is not known.
  void offerCache(std::optional<KvShape> shape, const QString& explanation);

  /// Null while the candidates are being measured. A search that is asked for waits until then.
  void setPlanner(std::shared_ptr<const Planner> planner);

  /// Zero where none is to be counted.
  std::int64_t cacheBytes() const;

 signals:
  /// Only the user's own changes are announced. A context that is typed beside a memory is meant
  /// for a search, and not for the budget before.
  void cacheChanged(bool keepsBudget);

  /// The cache has its best type now.
  void fitted(qint64 memory);

 private:
  void layOut();
  void restore();
  void save();
  bool readContext();
  void followContext();
  void ask();
  void search();
  void showSplit(const MemorySplit& split);
  void clearSplit();
  void say(const QString& text, bool warning);
  QString signatureOfSetting() const;

  Document& document_;
  QualityMeter& meter_;
  QLineEdit* memory_;
  QLineEdit* contextField_;
  KvTypeBox* kvType_;
  QPushButton* fit_;
  QPushButton* enlarge_;
  TextColumns* splits_;
  QLabel* verdict_;
  ProgressStrip* progress_;

  std::optional<KvShape> shape_;
  std::int64_t context_ = 0;
  std::shared_ptr<const Planner> planner_;
  std::optional<std::int64_t> wanted_;  ///< The memory of a search that has not ended.
  CacheDamages damages_;
  QString damagesInput_;   ///< The signature of what those were measured on.
  QString splitsSetting_;  ///< And of what the table holds for.
  RequestTracker fitting_{document_.scheduler()};
};

}  // namespace quantscope
