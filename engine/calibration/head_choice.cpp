#include "engine/calibration/head_choice.h"

#include <algorithm>
#include <tuple>

#include "engine/architecture/place.h"

namespace quantscope {
namespace {

bool mentions(std::string_view name, std::string_view word) {
  return name.find(word) != std::string_view::npos;
}

/// The lowest is the head.
auto rankAsHead(const TensorInfo& tensor) {
  const std::string_view name = tensor.name;
  return std::tuple(isBesideDecoder(name), placeOf(name).role != LayerRole::Head,
                    !tensor.calibration, !mentions(name, "decoder"), mentions(name, "encoder"),
                    name);
}

}  // namespace

bool isBesideDecoder(std::string_view name) {
  constexpr std::string_view kWords[] = {"vision", "visual", "audio", "mtp.", "cross", "projector"};
  return std::ranges::any_of(kWords, [&](std::string_view word) { return mentions(name, word); });
}

std::optional<std::size_t> headAmong(std::span<const TensorInfo* const> tensors) {
  std::optional<std::size_t> head;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i]->shape.size() != 2) continue;
    const LayerRole role = placeOf(tensors[i]->name).role;
    if (role != LayerRole::Head && role != LayerRole::Embedding) continue;
    if (!head || rankAsHead(*tensors[i]) < rankAsHead(*tensors[*head])) head = i;
  }
  return head;
}

}  // namespace quantscope
