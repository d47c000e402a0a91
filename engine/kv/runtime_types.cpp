#include "engine/kv/runtime_types.h"

#include <algorithm>

#include "engine/text.h"

namespace quantscope {

std::vector<const KvType*> kvTypesOf(std::string_view runtimes) {
  const std::vector<std::string_view> names = partsOf(runtimes, ", ");
  const auto isNamed = [&](std::string_view runtime) {
    return names.empty() || runtime == "all" || std::ranges::count(names, runtime) > 0;
  };
  std::vector<const KvType*> types;
  for (const KvType& type : kvTypes()) {
    if (std::ranges::any_of(partsOf(type.runtimes, ", "), isNamed)) types.push_back(&type);
  }
  return types;
}

std::vector<const KvType*> kvTypesToTry(std::string_view runtimes, const KvShape& shape) {
  const KvType* usual = &kvTypes().front();
  std::vector<const KvType*> types = kvTypesOf(runtimes);
  std::erase_if(types, [&](const KvType* type) {
    const auto isRagged = [&](const KvLayer& layer) {
      return layer.keySize % type->blockValues != 0 || layer.valueSize % type->blockValues != 0;
    };
    return type != usual && (runtimes.empty() || type->bits() >= usual->bits() ||
                             std::ranges::any_of(shape.layers, isRagged));
  });
  return types;
}

}  // namespace quantscope
