#include "widgets/common/kv_type_box.h"

#include "engine/kv/runtime_types.h"
#include "engine/targets/target.h"
#include "widgets/common/wording.h"

namespace quantscope {

KvTypeBox::KvTypeBox(const QString& name) {
  setObjectName(name);
  setAccessibleName("Type of the cache");
  setMaxVisibleItems(20);
  offerTypesOf(nullptr);
}

void KvTypeBox::offerTypesOf(const Target* target) {
  const QSignalBlocker blocker(this);
  const QString chosen = currentText();
  clear();
  for (const KvType* type : kvTypesOf(target ? target->runtimes : "")) {
    addItem(toQString(type->name));
    setItemData(count() - 1,
                QString("%1 bits. Runtimes: %2").arg(type->bits()).arg(toQString(type->runtimes)),
                Qt::ToolTipRole);
  }
  setCurrentText(chosen);
}

const KvType& KvTypeBox::type() const { return kvTypeNamed(currentText().toStdString()); }

void KvTypeBox::setType(std::string_view name) { setCurrentText(toQString(name)); }

}  // namespace quantscope
