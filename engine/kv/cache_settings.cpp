#include "engine/kv/cache_settings.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "engine/errors.h"
#include "engine/text.h"

namespace quantscope {

CacheSettings::CacheSettings(nlohmann::json values, std::filesystem::path file, bool isGguf)
    : values_(std::move(values)), file_(std::move(file)), isGguf_(isGguf) {
  // These families keep a part of their attention's settings in an object.
  for (const char* part : {"attn_config", "linear_attn_config", "compress_rates"}) {
    if (!values_.contains(part) || !values_[part].is_object()) continue;
    const nlohmann::json members = values_[part];
    values_.erase(part);
    for (const auto& [key, value] : members.items()) values_[part + ("." + key)] = value;
  }
}

const nlohmann::json* CacheSettings::whole(const char* key) const {
  asked_.insert(key);
  const auto found = values_.find(key);
  return found == values_.end() || found->is_null() ? nullptr : &*found;
}

const nlohmann::json* CacheSettings::find(const char* key, std::int64_t layer) const {
  const nlohmann::json* value = whole(key);
  if (const nlohmann::json* layers = whole("per_layer_config")) {
    if (!layers->is_object()) fail("is damaged: its per_layer_config is not an object");
    // transformers pads the layers' numbers with zeros.
    for (int width = 1; width <= 4; ++width) {
      const auto own = layers->find(fmt::format("{:0{}}", layer, width));
      if (own == layers->end() || !own->contains(key)) continue;
      return own->at(key).is_null() ? nullptr : &own->at(key);
    }
  }
  if (value == nullptr || !value->is_array()) return value;
  if (layer >= std::ssize(*value)) {
    fail(fmt::format("is damaged: its {} has no entry for layer {}", key, layer));
  }
  return &(*value)[layer];
}

std::optional<std::int64_t> CacheSettings::count(Keys keys, std::int64_t layer) const {
  constexpr std::uint64_t kLargestFigure = 1 << 28;
  asked_.insert(keys.begin(), keys.end());
  for (const char* key : keys) {
    const nlohmann::json* value = find(key, layer);
    if (value == nullptr) continue;
    if (!value->is_number_unsigned() || value->get<std::uint64_t>() > kLargestFigure) {
      fail(fmt::format("is damaged: its {} is {}", key,
                       inQuotes(value->is_structured() ? value->type_name() : value->dump())));
    }
    return value->get<std::int64_t>();
  }
  return std::nullopt;
}

std::int64_t CacheSettings::need(Keys keys, std::string_view what, std::int64_t layer) const {
  if (const auto found = count(keys, layer)) return *found;
  refuse(fmt::format("does not give {}", what));
}

std::string CacheSettings::text(const char* key, std::int64_t layer) const {
  const nlohmann::json* value = find(key, layer);
  return value != nullptr && value->is_string() ? value->get<std::string>() : "";
}

bool CacheSettings::is(const char* key, bool wanted) const {
  const nlohmann::json* value = whole(key);
  return value != nullptr && *value == wanted;
}

std::optional<bool> CacheSettings::lists(const char* key, std::int64_t number) const {
  const nlohmann::json* list = whole(key);
  if (list == nullptr) return std::nullopt;
  if (!list->is_array()) fail(fmt::format("is damaged: its {} is not a list", key));
  return std::any_of(list->begin(), list->end(), [&](const auto& item) { return item == number; });
}

void CacheSettings::refuseUnread(std::initializer_list<std::string_view> words) const {
  for (const auto& item : values_.items()) {
    const std::string& key = item.key();
    const nlohmann::json& value = item.value();
    if (asked_.contains(key) || value.empty() || value == false || value == 0) continue;
    // These describe other parts than the decoder's attention.
    constexpr std::string_view kOthers[] = {"encoder_", "speech_", "vision_", "mlp_", "mtp_"};
    if (std::ranges::any_of(kOthers, [&](auto start) { return key.starts_with(start); })) continue;
    if (std::ranges::any_of(words, [&](auto word) { return key.find(word) != key.npos; })) {
      refuse(fmt::format("sets {}, whose effect on the layers' attention is unknown here",
                         inQuotes(key)));
    }
  }
}

void CacheSettings::fail(const std::string& cause) const { throw FileError(file_, cause); }

void CacheSettings::refuse(const std::string& what) const {
  fail(what + ", so the size of a KV cache is not known");
}

}  // namespace quantscope
