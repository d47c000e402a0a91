#pragma once

#include <QWidget>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "widgets/inspector/subject.h"

class QPushButton;

namespace quantscope {

class Figure;

/// A subject's error in numbers.
class FigureRow : public QWidget {
  Q_OBJECT

 public:
  explicit FigureRow(const ResultStore& store);

  /// `pinned` is the same under the pinned setting, or has no statistics.
  void setSubject(const Subject& subject, const Subject& pinned);

 signals:
  void weightRequested(std::size_t tensor, std::int64_t weight);

 private:
  const ResultStore& store_;
  Figure* sqnr_;
  Figure* weighted_;
  Figure* output_;
  Figure* mse_;
  Figure* cosine_;
  std::vector<Figure*> percentiles_;
  Figure* maxError_;
  QPushButton* position_;
  std::size_t maxErrorTensor_ = 0;
  std::int64_t maxErrorAt_ = 0;
};

}  // namespace quantscope
