#include "engine/planner/mixture.h"

#include <algorithm>
#include <functional>

namespace quantscope {

std::vector<Plan::Part> mixtureOfResults(std::span<const ResultPointer> results) {
  std::vector<Plan::Part> parts;
  for (const ResultPointer& result : results) {
    const std::string scheme = shortName(result->assignment.scheme);
    auto part = std::ranges::find(parts, scheme, &Plan::Part::scheme);
    if (part == parts.end()) part = parts.insert(part, {scheme});
    ++part->tensors;
    part->bytes += result->assignment.bytes;
  }
  std::ranges::stable_sort(parts, std::greater(), &Plan::Part::bytes);
  return parts;
}

}  // namespace quantscope
