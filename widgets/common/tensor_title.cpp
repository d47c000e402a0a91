#include "widgets/common/tensor_title.h"

#include "engine/model/tensor_titles.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"

namespace quantscope {

TensorTitle::TensorTitle(const ResultStore& store, const Selection& selection)
    : ElidedLabel("", Qt::ElideMiddle) {
  setFont(scaledFont(1.1, true));
  const auto follow = [this, &store, &selection] {
    const auto tensor = selection.tensor();
    setText(tensor ? toQString(nameWithModuleOf(store.info(*tensor))) : QString());
  };
  connect(&selection, &Selection::tensorChanged, this, follow);
  follow();
}

}  // namespace quantscope
