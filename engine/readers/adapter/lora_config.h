#pragma once

#include <filesystem>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace quantscope {

/// PEFT's adapter_config.json, of a LoRA that only adds to weights. Members throw FileError.
class LoraConfig {
 public:
  /// Refuses every other kind of adapter.
  explicit LoraConfig(std::filesystem::path path);

  /// What B·A is multiplied by: alpha / rank, or alpha / √rank for rsLoRA (arXiv:2312.03732).
  double scalingOf(const std::string& module, std::int64_t rank) const;

  /// Whether the module was trained as a copy of its own, which is tied to no other.
  bool savesWhole(std::string_view module) const;

  bool flag(const char* key) const;

  /// The message gives the workaround.
  [[noreturn]] void refuse(const std::string& cause) const;

 private:
  double alphaOf(const std::string& module) const;

  std::filesystem::path path_;
  std::shared_ptr<const nlohmann::json> values_;
};

}  // namespace quantscope
