#include "engine/architecture/family.h"

namespace quantscope {

const Family& familyOf(std::string_view /*modelType*/) {
  static const Family unknown;
  return unknown;
}

}  // namespace quantscope
