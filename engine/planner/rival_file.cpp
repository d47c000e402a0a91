#include "engine/planner/rival_file.h"

#include <algorithm>
#include <map>

#include "engine/analysis/alignment.h"
#include "engine/analysis/assignment.h"
#include "engine/compare/compare.h"
#include "engine/compare/foreign_scheme.h"
#include "engine/model/load_weights.h"
#include "engine/planner/mixture.h"
#include "engine/platform/file.h"

namespace quantscope {
namespace {

/// Even one bit keeps a cosine of 0.8, while unrelated weights have one near zero.
constexpr double kLeastKinship = 0.5;

/// Less relative squared error is that of another 16-bit type.
constexpr double kCastNoise = 1e-5;

class BytesOfRival final : public PackedSource {
 public:
  BytesOfRival(ModelPointer comparison, std::size_t tensor)
      : comparison_(std::move(comparison)), tensor_(tensor) {}

  void readPlane(const Access& /*access*/, int plane, std::int64_t offset,
                 std::span<std::byte> out) const override {
    comparison_->readPlane(tensor_, plane, offset, out);
  }

 private:
  ModelPointer comparison_;
  std::size_t tensor_;
};

/// For each tensor of `model`, its result in the comparison, or null.
std::vector<ResultPointer> byTensorOf(const Model& model, const Model& comparison,
                                      std::span<const ResultPointer> results) {
  std::vector<ResultPointer> own;
  for (const TensorInfo& tensor : model.tensors()) {
    const std::optional<std::size_t> same = comparison.find(tensor.name);
    own.push_back(same ? results[*same] : nullptr);
  }
  return own;
}

/// A tensor that the file lacks, or has in a type that is no scheme, gets the default.
Recipe recipeLike(const PreparedModel& model, std::span<const ResultPointer> theirs) {
  const Target* target = targetNamed(model.preparation.target);
  std::vector<RuleWriter::Wanted> wanted(theirs.size());
  std::vector<bool> open(theirs.size());
  std::map<std::string, int> counts;
  int most = 0;
  Recipe recipe;
  for (std::size_t i = 0; i < theirs.size(); ++i) {
    if (!theirs[i]) continue;
    const OptionalScheme& scheme = theirs[i]->assignment.scheme;
    open[i] = !scheme || !isForeign(*scheme);
    if (!scheme || !open[i]) continue;
    wanted[i].scheme = target ? nearestAccepted(*target, *scheme) : *scheme;
    if (const int count = ++counts[toString(wanted[i].scheme)]; count > most) {
      most = count;
      recipe.defaultScheme = wanted[i].scheme;
    }
  }
  if (target && target->oneScheme) return recipe;
  const std::vector<Assignment> usual = assignSchemes(model, recipe);
  for (std::size_t i = 0; i < usual.size(); ++i) {
    wanted[i].byDefault = usual[i].scheme == wanted[i].scheme && !usual[i].fallbackFrom;
  }
  recipe.rules = RuleWriter(model, open).rulesFor(wanted);
  return recipe;
}

/// A target and a comparison may each transpose a tensor, or reorder its rows.
bool haveSameOrder(const Model& model, std::size_t tensor, const Model& comparison,
                   std::size_t same) {
  const std::int64_t count = model.tensors()[tensor].elements();
  if (comparison.tensors()[same].elements() != count) return false;
  constexpr std::int64_t kPlaces = 7;
  for (std::int64_t place = 1; place < kPlaces; ++place) {
    const Range few{count * place / kPlaces, std::min(count, count * place / kPlaces + 4)};
    if (floatsOf(model, tensor, few) != floatsOf(comparison, same, few)) return false;
  }
  return true;
}

std::shared_ptr<const RefinedResults> weightsOfRival(const ModelPointer& model,
                                                     const RivalFile& rival,
                                                     std::span<const ResultPointer> theirs) {
  if (alignedFor(model, rival.recipe) != model) return nullptr;
  const std::vector<Assignment> assignments = assignSchemes(*model, rival.recipe);
  std::vector<ResultPointer> results;
  for (std::size_t i = 0; i < theirs.size(); ++i) {
    if (!theirs[i]) continue;
    const Assignment& ours = assignments[i];
    const Statistics& sums = theirs[i]->statistics;
    if (!ours.scheme && sums.errorSquares <= kCastNoise * sums.weightSquares) continue;
    if (ours.scheme != theirs[i]->assignment.scheme ||
        ours.matrix != theirs[i]->assignment.matrix ||
        !haveSameOrder(*model, i, *rival.comparison, theirs[i]->tensor)) {
      return nullptr;
    }
    auto result = std::make_shared<TensorResult>(*theirs[i]);
    result->tensor = i;
    result->packed = std::make_shared<BytesOfRival>(rival.comparison, theirs[i]->tensor);
    result->plain = theirs[i];  // Each analysis puts its own in this place.
    results.push_back(std::move(result));
  }
  auto weights = std::make_shared<RefinedResults>();
  weights->prefer(*model, results);
  return weights;
}

}  // namespace

Budget RivalFile::budgetFor(const PreparedModel& model) const {
  if (isGguf && model.preparation.target == "gguf") return {.bytes = fileBytes};
  double count = 0;
  for (const TensorInfo& tensor : model.tensors()) count += static_cast<double>(tensor.elements());
  return {.bits = 8 * static_cast<double>(cost.bytes) / count};
}

RivalFile readRivalFile(const ModelPointer& model, const ModelPointer& other, Quantizer& quantizer,
                        Task& task) {
  const Catalogue& file = other->catalogue();
  RivalFile rival{file.path, file.title, file.format == "gguf"};
  for (const std::filesystem::path& path : file.files) {
    rival.fileBytes += statusOf(path).value_or(FileStatus()).size;
  }
  Task uncounted = task.part(0);
  rival.comparison = compareModels(model, other, model->preparation, uncounted);
  const std::vector<ResultPointer> results = quantizer.analyze(rival.comparison, {}, task);
  const Totals totals = totalsOf(*rival.comparison, results);
  if (totals.unmeasuredTensors > 0) {
    throw FileError(file.subject(),
                    "has weights that cannot be decoded or matched with this model's, which a "
                    "comparison lists");
  }
  if (totals.quantizedTensors == 0) {
    throw FileError(file.subject(), "has this model's own weights, so there is nothing to beat");
  }
  if (totals.statistics.cosineSimilarity() < kLeastKinship) {
    throw FileError(file.subject(), "hardly resembles this model; is it made from another?");
  }

  const std::vector<Sensitivity> sensitivities = sensitivitiesOf(*rival.comparison);
  rival.cost.bytes = totals.bytes;
  for (const ResultPointer& result : results) rival.cost.loss += lossOf(*result, sensitivities);
  rival.mixture = mixtureOfResults(results);
  const std::vector<ResultPointer> theirs = byTensorOf(*model, *rival.comparison, results);
  rival.recipe = recipeLike(*model, theirs);
  rival.weights = weightsOfRival(model, rival, theirs);
  return rival;
}

}  // namespace quantscope
