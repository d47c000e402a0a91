#include "engine/architecture/model_spec.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "engine/architecture/family.h"
#include "engine/errors.h"

namespace quantscope {
namespace {

bool mentions(std::string_view name, std::string_view word) {
  return name.find(word) != std::string_view::npos;
}

bool isBeside(std::string_view name) {
  constexpr std::string_view kWords[] = {"vision", "visual", "audio", "mtp.", "cross", "projector"};
  return std::ranges::any_of(kWords, [&](std::string_view word) { return mentions(name, word); });
}

}  // namespace

ModelSpec::ModelSpec() : family_(&familyOf({})) {}

ModelSpec::ModelSpec(const Contents& contents) : ModelSpec() {
  const bool mayHaveConfig = contents.format == "safetensors" || contents.format == "PyTorch" ||
                             contents.format.starts_with("quantscope");
  try {
    if (mayHaveConfig && !contents.files.empty()) config_ = configBeside(contents.files.front());
  } catch (const FileError&) {
    configError_ = std::current_exception();
  }
  std::map<std::string_view, const TensorInfo*> byName;
  bool conv1d = false;
  for (const StoredTensor& tensor : contents.tensors) {
    const TensorInfo& info = tensor.info;
    byName[info.name] = &info;
    conv1d |= info.shape.size() == 2 &&
              (info.name.ends_with("c_attn.weight") || info.name.ends_with("c_fc.weight")) &&
              (info.shape[0] < info.shape[1] || info.rearranged == "transposed");
  }
  for (const auto& [name, info] : byName) {
    TensorSpec spec = of(name);
    for (const char* end : {"c_attn.weight", "q_attn.weight", "c_proj.weight", "c_fc.weight"}) {
      spec.inputsFirst |= conv1d && info->shape.size() == 2 && name.ends_with(end);
    }
    tensors_.emplace(name, spec);
  }
}

const ModelConfig* ModelSpec::config() const {
  if (configError_) std::rethrow_exception(configError_);
  return config_ ? &*config_ : nullptr;
}

bool ModelSpec::isGuessed() const { return family_->modelTypes.empty(); }

TensorSpec ModelSpec::of(std::string_view tensor) const {
  const auto found = tensors_.find(std::string(tensor));
  if (found != tensors_.end()) return found->second;
  return {.place = placeOf(tensor), .besideDecoder = isBeside(tensor)};
}

namespace {

const ModelSpec& orUnknown(const std::shared_ptr<const ModelSpec>& spec) {
  static const ModelSpec unknown;
  return spec ? *spec : unknown;
}

}  // namespace

const ModelSpec& specOf(const Catalogue& model) { return orUnknown(model.spec); }
const ModelSpec& specOf(const Contents& contents) { return orUnknown(contents.spec); }

Contents withSpec(Contents contents) {
  contents.spec = std::make_shared<const ModelSpec>(contents);
  return contents;
}

}  // namespace quantscope
