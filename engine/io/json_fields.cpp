#include "engine/io/json_fields.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "engine/errors.h"
#include "engine/text.h"

namespace quantscope {
namespace {

using Json = nlohmann::json;

bool isCount(const Json& value) {
  return value.is_number_unsigned() && std::in_range<std::int64_t>(value.get<std::uint64_t>());
}

}  // namespace

JsonFields::JsonFields(const Json& object, const std::filesystem::path& file, std::string owner)
    : object_(object), file_(file), owner_(std::move(owner)) {
  if (!object.is_object()) fail("is not a JSON object");
}

void JsonFields::fail(const std::string& problem) const {
  throw FileError(file_, fmt::format("is damaged: {} {}", owner_, problem));
}

const Json& JsonFields::member(const char* key, const char* kind, Check check) const {
  const auto found = object_.find(key);
  if (found == object_.end()) fail("lacks " + inQuotes(key));
  if (!check(*found)) fail(fmt::format("needs {} for {}", kind, inQuotes(key)));
  return *found;
}

bool JsonFields::has(const char* key) const {
  const auto found = object_.find(key);
  return found != object_.end() && !found->is_null();
}

bool JsonFields::flag(const char* key) const {
  return member(key, "true or false", [](const Json& v) { return v.is_boolean(); }).get<bool>();
}

double JsonFields::number(const char* key) const {
  return member(key, "a number", [](const Json& v) { return v.is_number(); }).get<double>();
}

const std::string& JsonFields::text(const char* key) const {
  return member(key, "a string", [](const Json& v) { return v.is_string(); })
      .get_ref<const std::string&>();
}

const Json& JsonFields::list(const char* key) const {
  return member(key, "a list", [](const Json& v) { return v.is_array(); });
}

const Json& JsonFields::object(const char* key) const {
  return member(key, "an object", [](const Json& v) { return v.is_object(); });
}

std::int64_t JsonFields::count(const char* key) const {
  return member(key, "a whole number from 0 up", isCount).get<std::int64_t>();
}

std::vector<std::int64_t> JsonFields::counts(const char* key) const {
  const auto allCounts = [](const Json& v) {
    return v.is_array() && std::all_of(v.begin(), v.end(), isCount);
  };
  return member(key, "a list of whole numbers from 0 up", allCounts)
      .get<std::vector<std::int64_t>>();
}

}  // namespace quantscope
