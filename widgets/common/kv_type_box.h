#pragma once

#include <QComboBox>
#include <string_view>

#include "engine/kv/cache_size.h"

namespace quantscope {

struct Target;

/// A choice among the types of KV cache.
class KvTypeBox : public QComboBox {
  Q_OBJECT

 public:
  explicit KvTypeBox(const QString& name);

  /// Offers those of the target's runtimes, or all without one. The choice stays if it can, and is
  /// else f16. That is not announced.
  void offerTypesOf(const Target* target);

  const KvType& type() const;

  /// Does nothing unless that type is offered.
  void setType(std::string_view name);
};

}  // namespace quantscope
