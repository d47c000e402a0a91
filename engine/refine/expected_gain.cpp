#include "engine/refine/expected_gain.h"

#include <fmt/core.h>

#include <map>
#include <nlohmann/json.hpp>

#include "engine/analysis/content_key.h"
#include "engine/io/json_file.h"
#include "engine/platform/output_file.h"
#include "engine/recipe/recipe_edits.h"
#include "engine/refine/refined_store.h"
#include "engine/refine/refinement.h"

namespace quantscope {
namespace {

/// Part of each key. Raise it with any change to the estimate in gains.py.
constexpr std::uint64_t kEstimateVersion = 1;

bool hasFisher(const PreparedModel& model, std::size_t tensor) {
  const Calibration* calibration = model.calibrationOf(tensor);
  return calibration && !calibration->fisher.empty();
}

/// Its Fisher diagonals tell one calibration from another. Their order is the target's choice.
std::string sharesFileOf(const PreparedModel& model) {
  ContentKey all{kEstimateVersion, 0};
  for (std::size_t i = 0; i < model.tensors().size(); ++i) {
    if (!hasFisher(model, i)) continue;
    const ContentKey own =
        keyOfBytes(keyOfBytes({}, std::as_bytes(std::span(model.tensors()[i].name))),
                   std::as_bytes(std::span(model.calibrationOf(i)->fisher)));
    all = {all[0] + own[0], all[1] + own[1]};
  }
  return fmt::format("{:016x}{:016x}.gains", all[1], all[0]);
}

/// Nothing if the file is missing or damaged.
std::optional<FeedbackShares> loadShares(const std::filesystem::path& path,
                                         const PreparedModel& model) try {
  const nlohmann::json byName = loadJson(path);
  if (!byName.is_object()) return std::nullopt;
  FeedbackShares shares(model.tensors().size());
  for (const auto& [name, share] : byName.items()) {
    const std::optional<std::size_t> tensor = model.find(name);
    if (!tensor || !share.is_number() || share <= 0 || share > 1) return std::nullopt;
    shares[*tensor] = share.get<double>();
  }
  return shares;
} catch (const FileError&) {
  return std::nullopt;
}

void saveShares(OutputFile& file, const PreparedModel& model, const FeedbackShares& shares) {
  nlohmann::json byName = nlohmann::json::object();
  for (std::size_t i = 0; i < shares.size(); ++i) {
    if (const std::optional<double>& share = shares[i]) byName[model.tensors()[i].name] = *share;
  }
  const std::string text = dumpJson(byName, model.catalogue().subject());
  file.reserve(std::ssize(text));
  file.write(0, std::as_bytes(std::span(text)));
  file.commit();
}

FeedbackShares askForShares(Runner& runner, const ModelPointer& model, Quantizer& quantizer,
                            Task& task) {
  Task uncounted = task.part(0);
  runner.open(model, quantizer, uncounted);
  const std::vector<NetworkTensor> network = runner.tensors();
  nlohmann::json wanted = nlohmann::json::array();
  for (std::size_t i = 0; i < network.size(); ++i) {
    if (hasFisher(*model, network[i].prepared)) wanted.push_back(i);
  }
  FeedbackShares shares(model->tensors().size());
  const std::filesystem::path& calibration = model->preparation.calibration;
  runner.ask({{"request", "gains"}, {"calibration", calibration.string()}, {"wanted", wanted}},
             {model, {}, calibration}, quantizer, task, [&](const nlohmann::json& reply) {
               for (const nlohmann::json& pair : reply.at("shares"))
                 shares[network.at(pair.at(0)).prepared] = pair.at(1).get<double>();
             });
  return shares;
}

}  // namespace

FeedbackShares expectedShares(Runner& runner, const ModelPointer& model, Quantizer& quantizer,
                              Task& task) {
  const std::filesystem::path path = RefinedStore().folder() / sharesFileOf(*model);
  if (std::optional<FeedbackShares> known = loadShares(path, *model)) return std::move(*known);
  OutputFile file(path, true, {});
  FeedbackShares shares = askForShares(runner, model, quantizer, task);
  saveShares(file, *model, shares);
  return shares;
}

std::optional<double> shareOf(const FeedbackShares& shares, const PreparedModel& model,
                              const TensorResult& rounded) {
  return !shares.empty() && isRefinable(model, rounded) ? shares[rounded.tensor] : std::nullopt;
}

std::vector<ResultPointer> startsOfFeedback(const FeedbackShares& shares, const ModelPointer& model,
                                            std::span<const ResultPointer> rounded,
                                            Quantizer& quantizer, Task& task) {
  struct Search {
    OptionalScheme scheme;
    std::vector<std::size_t> tensors;
    std::vector<ResultPointer*> starts;
  };
  std::vector<ResultPointer> starts(rounded.begin(), rounded.end());
  std::map<std::string, Search> searches;
  for (ResultPointer& start : starts) {
    if (!shareOf(shares, *model, *start)) continue;
    const OptionalScheme searched = withSearch({start->assignment.scheme}).defaultScheme;
    if (searched == start->assignment.scheme) continue;
    Search& search = searches[toString(searched)];
    search.scheme = searched;
    search.tensors.push_back(start->tensor);
    search.starts.push_back(&start);
  }
  for (const auto& [name, search] : searches) {
    const std::vector<ResultPointer> found =
        quantizer.analyzeTensors(model, search.tensors, search.scheme, task);
    for (std::size_t i = 0; i < found.size(); ++i) {
      if (found[i]->assignment.scheme == search.scheme) *search.starts[i] = found[i];
    }
  }
  return starts;
}

}  // namespace quantscope
