#include "engine/readers/quantized/checkpoint.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <utility>

#include "engine/errors.h"
#include "engine/text.h"

namespace quantscope {
namespace {

using Json = nlohmann::json;

std::int64_t countOrZero(const Json& value) {
  return value.is_number_unsigned() && value.get<std::uint64_t>() <= (1U << 30)
             ? value.get<std::int64_t>()
             : 0;
}

/// Looks everywhere, since composite models keep `quantization_config` in that of a part.
void collect(const Json& value, std::vector<DeclaredQuantization>& found) {
  if (!value.is_object()) return;
  DeclaredQuantization declared;
  for (const auto& [key, member] : value.items()) {
    if (key == "num_bits") {
      declared.bits = static_cast<int>(countOrZero(member));
    } else if (key == "group_size" && countOrZero(member) > 0) {
      declared.tileRows = 1;
      declared.tileColumns = countOrZero(member);
    } else if ((key == "block_structure" || key == "weight_block_size") && member.is_array() &&
               member.size() == 2) {
      declared.tileRows = countOrZero(member[0]);
      declared.tileColumns = countOrZero(member[1]);
    } else if (!key.ends_with("_activations") && key != "kv_cache_scheme") {
      collect(member, found);
    }
  }
  if (declared.bits > 0 || declared.tileColumns > 0) found.push_back(declared);
}

/// The object that says how the weights are quantized, or null. MLX's own key comes first, since it
/// may leave that of the model that it converted.
const Json* quantizationIn(const Json& config) {
  for (const char* key : {"quantization", "quantization_config", "compression_config"}) {
    if (config.contains(key) && config.at(key).is_object()) return &config.at(key);
  }
  for (const auto& [key, part] : config.items()) {
    if (!key.ends_with("_config") || !part.is_object()) continue;
    if (const Json* found = quantizationIn(part)) return found;
  }
  return nullptr;
}

}  // namespace

Checkpoint::Checkpoint(Contents& contents, std::filesystem::path file)
    : contents_(contents), file_(std::move(file)), replaced_(contents.tensors.size()) {
  for (StoredTensor& tensor : contents.tensors) {
    if (!tensor.info.packed) byName_.emplace(tensor.info.name, &tensor);
  }
}

StoredTensor* Checkpoint::find(const std::string& name) const {
  const auto found = byName_.find(name);
  return found == byName_.end() ? nullptr : found->second;
}

StoredTensor& Checkpoint::require(const std::string& name) const {
  StoredTensor* tensor = find(name);
  if (tensor == nullptr) throw Undecodable(inQuotes(name) + " is missing, or in another shard");
  return *tensor;
}

void Checkpoint::readConfig() {
  if (declared_) return;
  declared_.emplace();
  try {
    config_ = configBeside(file_);
  } catch (const FileError&) {
    configIsDamaged_ = true;
  }
  if (!config_) return;  // A file on its own has none, and the shapes nearly always suffice.
  contents_.files.push_back(config_->path);
  collect(*config_->values, *declared_);
  settings_ = quantizationIn(*config_->values);
  if (settings_ == nullptr) return;
  if (const auto name = settings_->find("quant_method");
      name != settings_->end() && name->is_string()) {
    method_ = lowerCased(name->get<std::string>());
  } else if (settings_->contains("bits") && settings_->contains("group_size")) {
    method_ = "mlx";
  }
  if (method_ == "compressed_tensors" || method_ == "sparseml") method_ = "compressed-tensors";
}

const std::vector<DeclaredQuantization>& Checkpoint::declared() {
  readConfig();
  return *declared_;
}

bool Checkpoint::isDeclaredQuantized() { return !settings().empty(); }

const ModelConfig* Checkpoint::config() {
  readConfig();
  return config_ ? &*config_ : nullptr;
}

const Json& Checkpoint::settings() {
  static const Json none = Json::object();
  readConfig();
  return settings_ != nullptr ? *settings_ : none;
}

const std::string& Checkpoint::method() {
  readConfig();
  return method_;
}

void Checkpoint::requireMethodAmong(std::string_view known) {
  readConfig();
  if (configIsDamaged_) throw Undecodable("config.json, which tells how, is damaged");
  if (method_.empty() || known.find(' ' + method_ + ' ') != std::string_view::npos) return;
  throw Undecodable(
      fmt::format("this form of the quant_method {} is not supported", inQuotes(method_)));
}

void Checkpoint::replace(const std::vector<StoredTensor*>& parts, StoredTensor joined) {
  joined.info.storedBytes = 0;
  for (const StoredTensor* part : parts) {
    if (part == nullptr) continue;
    joined.info.storedBytes += part->info.storedBytes;
    byName_.erase(part->info.name);
    replaced_[static_cast<std::size_t>(part - contents_.tensors.data())] = part != parts.front();
  }
  *parts.front() = std::move(joined);
}

void Checkpoint::finish() {
  std::vector<StoredTensor> kept;
  kept.reserve(contents_.tensors.size());
  for (std::size_t i = 0; i < replaced_.size(); ++i) {
    if (!replaced_[i]) kept.push_back(std::move(contents_.tensors[i]));
  }
  contents_.tensors = std::move(kept);
}

void refuse(const StoredTensor& tensor) {
  throw Undecodable(
      fmt::format("the type or shape of {} does not fit", inQuotes(tensor.info.name)));
}

void requireArray(const StoredTensor& tensor, DataType type, std::int64_t elements) {
  if (tensor.info.type != type || tensor.info.elements() != elements) refuse(tensor);
}

}  // namespace quantscope
