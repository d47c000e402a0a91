#pragma once

#include "engine/kv/cache_error.h"
#include "widgets/common/heat_table.h"

namespace quantscope {

/// The SQNR of cached keys or values by layer and head, after each layer's scale.
class KvErrorTable : public HeatTable {
  Q_OBJECT

 public:
  KvErrorTable();

  /// `layer` is marked, as the one whose pages are in sight.
  void setErrors(const KvCapture& capture, const KvErrors& errors, KvPart part, std::size_t layer);

 signals:
  /// `layer` is its place in the capture.
  void picked(std::size_t layer, std::int64_t head);

 private:
  int firstHeadColumn_ = 0;
};

}  // namespace quantscope
