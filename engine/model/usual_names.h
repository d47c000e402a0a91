#pragma once

#include <algorithm>
#include <string_view>

namespace quantscope {

/// The stems that libraries give the weights of every model, the best first.
constexpr std::string_view kUsualStems[] = {"model",    "pytorch_model", "diffusion_pytorch_model",
                                            "tf_model", "model.weights", "adapter_model"};

/// As "pytorch_model.bin", or the index of such a file.
inline bool isUsualModelName(std::string_view fileName) {
  constexpr std::string_view kIndex = ".index.json";
  if (fileName.ends_with(kIndex)) fileName.remove_suffix(kIndex.size());
  return std::ranges::count(kUsualStems, fileName.substr(0, fileName.rfind('.'))) > 0;
}

}  // namespace quantscope
