#include "engine/compare/foreign_scheme.h"

#include <map>
#include <mutex>

#include "engine/text.h"

namespace quantscope {
namespace {

constexpr std::string_view kFamily = "Foreign";

}  // namespace

Scheme foreignScheme(const std::string& typeName) {
  // A Scheme only points at its type, so the types stay for as long as the table does.
  static std::map<std::string, SchemeType> types;
  static std::mutex mutex;
  const std::string name = lowerCased(printable(typeName));
  const std::lock_guard lock(mutex);
  const auto [entry, isNew] = types.try_emplace(name, *parseScheme("f32").type);
  if (isNew) {
    entry->second.name = name;
    entry->second.family = kFamily;
    entry->second.summary = "A stored type that no scheme describes.";
  }
  return defaultScheme(entry->second);
}

bool isForeign(const Scheme& scheme) { return scheme.type->family == kFamily; }

}  // namespace quantscope
