#pragma once

#include <QWidget>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "widgets/inspector/subject.h"

class QPushButton;

namespace quantscope {

class FigureReadout;
struct Metric;

/// A subject's error in numbers.
class FigureRow : public QWidget {
  Q_OBJECT

 public:
  explicit FigureRow(const ResultStore& store);

  /// `pinned` is the same under the pinned setting, or is empty.
  void setSubject(const Subject& subject, const Subject& pinned);

 signals:
  void weightRequested(std::size_t tensor, std::int64_t weight);

 private:
  const ResultStore& store_;
  std::vector<std::pair<const Metric*, FigureReadout*>> figures_;
  QPushButton* position_;
  std::size_t maxErrorTensor_ = 0;
  std::int64_t maxErrorAt_ = 0;
};

}  // namespace quantscope
