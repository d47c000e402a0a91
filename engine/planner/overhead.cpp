#include "engine/planner/overhead.h"

#include <algorithm>
#include <memory>
#include <set>
#include <string>

#include "kernels/schemes/codebook.h"

namespace quantscope {
namespace {

// Our containers are laid out with the most planes that each tensor can have. These allow for what
// else differs between the forms.
constexpr std::int64_t kPerFile = 4096;   // The blocks in which HDF5 gathers small things.
constexpr std::int64_t kPerTensor = 224;  // The figures of its error, and its scheme's name.
constexpr std::int64_t kPerPlane = 48;    // Longer names, offsets and shapes.
constexpr std::int64_t kPerScheme = 64;   // Its entry in the manifest,
constexpr std::int64_t kPerLevel = 24;    // and each number in that.

std::int64_t planesOf(const CostTable::Form& form) {
  const Assignment& outcome = form.outcome;
  return outcome.scheme ? std::ssize(Layout(*outcome.scheme, outcome.matrix).planes()) : 0;
}

std::int64_t roomToDescribe(const Scheme& scheme) {
  const std::int64_t levels = std::ssize(levelsOf(scheme)) + std::ssize(scheme.codebook) +
                              (scheme.has(Flag::Nested) ? std::ssize(nestedScaleMap()) : 0);
  return kPerScheme + kPerLevel * levels;
}

}  // namespace

std::int64_t mostOverhead(const ModelPointer& model, std::span<const Target* const> targets,
                          const CostTable& table, Task& task) {
  if (const Arrangement* arrangement = arrangementOf(*model)) {
    return arrangement->storesDecoded() ? 0 : arrangement->mostOverhead(*model);
  }

  std::vector<ResultPointer> widest;
  std::set<std::string> schemes;
  std::int64_t tensorBytes = 0;
  std::int64_t allowance = kPerFile;
  for (std::size_t tensor = 0; tensor < model->tensors().size(); ++tensor) {
    const CostTable::Form& form = *std::ranges::max_element(table.formsOf(tensor), {}, planesOf);
    widest.push_back(
        std::make_shared<TensorResult>(TensorResult{.tensor = tensor, .assignment = form.outcome}));
    tensorBytes += form.outcome.bytes;
    allowance += kPerPlane * std::max<std::int64_t>(planesOf(form), 1);
    if (form.outcome.scheme) allowance += kPerTensor;
    for (const CostTable::Form& other : table.formsOf(tensor)) {
      const OptionalScheme& scheme = other.outcome.scheme;
      if (scheme && schemes.insert(toString(scheme)).second) allowance += roomToDescribe(*scheme);
    }
  }

  const ExportInput input{model, widest, "the export of " + model->catalogue().title};
  std::int64_t most = 0;
  for (const Target* target : targets) {
    most = std::max(most, target->layOut(input, task).files.front().bytes - tensorBytes);
  }
  return most + allowance;
}

}  // namespace quantscope
