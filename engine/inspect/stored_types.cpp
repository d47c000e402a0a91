#include "engine/inspect/stored_types.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>

#include "engine/text.h"

namespace quantscope {

bool isQuantizedFile(const Model& model) {
  std::int64_t excess = 0;
  for (const TensorInfo& tensor : model.tensors()) {
    excess += tensor.packed || tensor.dequantized ? tensor.elements() : -tensor.elements();
  }
  return excess > 0;
}

std::string describeStoredTypes(const Model& model) {
  struct Part {
    std::string type;
    std::int64_t tensors = 0;
    std::int64_t bytes = 0;
  };
  std::vector<Part> parts;
  double bytes = 0;
  double weights = 0;
  for (const TensorInfo& tensor : model.tensors()) {
    auto part = std::ranges::find(parts, tensor.typeName, &Part::type);
    if (part == parts.end()) part = parts.insert(part, {tensor.typeName});
    ++part->tensors;
    part->bytes += tensor.storedBytes;
    bytes += static_cast<double>(tensor.storedBytes);
    weights += static_cast<double>(tensor.elements());
  }
  std::ranges::stable_sort(parts, std::greater(), &Part::bytes);
  constexpr std::size_t kMostNamed = 6;
  const std::size_t named = std::min(parts.size(), kMostNamed);
  std::string text;
  for (std::size_t i = 0; i < named; ++i) {
    text += fmt::format(
        "{}{} ({})", i == 0 ? "" : (i + 1 == parts.size() ? " and " : ", "),
        printable(parts[i].type),
        i == 0 ? formatCount(parts[i].tensors, "tensor") : formatCount(parts[i].tensors));
  }
  return fmt::format("{}{}, at {:.2f} bits per weight", text,
                     named < parts.size() ? " and others" : "", 8 * bytes / weights);
}

}  // namespace quantscope
