#pragma once

#include "widgets/common/labels.h"
#include "widgets/result_store.h"
#include "widgets/selection.h"

namespace quantscope {

/// A heading that names the selected tensor.
class TensorTitle : public ElidedLabel {
 public:
  TensorTitle(const ResultStore& store, const Selection& selection);
};

}  // namespace quantscope
