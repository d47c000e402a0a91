#pragma once

#include <QObject>
#include <cstddef>
#include <cstdint>
#include <optional>

namespace quantscope {

/// The one tensor, and the weight within it, that all views show.
class Selection : public QObject {
  Q_OBJECT

 public:
  std::optional<std::size_t> tensor() const { return tensor_; }
  std::int64_t weight() const { return weight_; }

  /// Starts at the first weight of another tensor.
  void selectTensor(std::optional<std::size_t> tensor) {
    if (tensor == tensor_) return;
    tensor_ = tensor;
    weight_ = 0;
    emit tensorChanged();
  }

  void pickWeight(std::int64_t weight) {
    weight_ = weight;
    emit weightPicked();
  }

  void select(std::size_t tensor, std::int64_t weight) {
    selectTensor(tensor);
    pickWeight(weight);
  }

 signals:
  void tensorChanged();

  /// Also for the same weight again, which may have scrolled out of sight.
  void weightPicked();

 private:
  std::optional<std::size_t> tensor_;
  std::int64_t weight_ = 0;
};

}  // namespace quantscope
