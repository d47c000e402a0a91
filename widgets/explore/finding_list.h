#pragma once

#include <QListWidget>
#include <vector>

#include "engine/inspect/findings.h"

namespace quantscope {

/// Findings by rank, each with its tensor and its whole explanation.
class FindingList : public QListWidget {
  Q_OBJECT

 public:
  FindingList();

  void setFindings(std::vector<Finding> findings, const PreparedModel& model);
  void removeFindings();

  /// Dims findings that the settings have left behind.
  void setStale(bool stale);

  const std::vector<Finding>& findings() const { return findings_; }
  bool isStale() const { return stale_; }

 signals:
  /// By a click, or by moving to it with the keys.
  void chosen(const quantscope::Finding& finding);

  /// By a double click or Enter, after it was chosen.
  void opened();

 private:
  std::vector<Finding> findings_;
  bool stale_ = false;
};

}  // namespace quantscope
