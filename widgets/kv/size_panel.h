#pragma once

#include <QFrame>
#include <optional>

#include "engine/kv/cache_size.h"

class QComboBox;
class QLabel;

namespace quantscope {

class KvTypeBox;
class FigureReadout;
struct Target;

/// The size of a model's KV cache, for a context length and a type that the user chooses.
class KvSizePanel : public QFrame {
  Q_OBJECT

 public:
  KvSizePanel();

  void setShape(KvShape shape);

  /// `why` stands in place of the description.
  void clearShape(const QString& why);
  void offerTypesOf(const Target* target);
  void setWeightBytes(std::optional<std::int64_t> bytes);

  const std::optional<KvShape>& shape() const { return shape_; }
  const KvType& type() const;
  void setType(std::string_view name);

 signals:
  /// Only the user's own choices are announced.
  void typeChosen();

 private:
  void refresh();

  QComboBox* context_;
  KvTypeBox* type_;
  FigureReadout* size_;
  FigureReadout* perToken_;
  FigureReadout* total_;
  QLabel* description_;
  std::optional<KvShape> shape_;
  QString whyNone_;
  std::optional<std::int64_t> weightBytes_;
};

}  // namespace quantscope
