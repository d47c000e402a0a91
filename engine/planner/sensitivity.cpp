#include "engine/planner/sensitivity.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <tuple>

#include "engine/architecture/model_spec.h"
#include "engine/calibration/calibration.h"
#include "engine/calibration/head_inputs.h"

namespace quantscope {
namespace {

using enum LayerRole;

/// Of all layers' tensors of one role together.
struct RoleWeights {
  LayerRole role;
  double plain;
  double calibrated;
  double first;  ///< The factors for the first layer,
  double last;   ///< and for the last.
};

// Measured on SmolLM2-135M. A fused matrix has the sum of its parts. The router's row is a guess on
// the safe side, which costs little as routers are small.
constexpr RoleWeights kRoles[] = {{Query, 1.3, 1.0, 0.2, 0.4},
                                  {Key, 1.2, 1.3, 0.2, 0.4},
                                  {Value, 4.8, 1.9, 0.5, 0.6},
                                  {QueryKeyValue, 7.3, 4.2, 0.4, 0.5},
                                  {AttentionOutput, 1.1, 1.0, 3, 1},
                                  {Gate, 1.7, 1.8, 1.4, 4},
                                  {Up, 2.9, 2.2, 2, 8},
                                  {GateUp, 4.6, 4.0, 1.8, 6},
                                  {Down, 2.5, 2.2, 3.3, 10},
                                  {Router, 5, 5, 1, 1}};

/// The last layer but one has this power of the last one's factor.
constexpr double kLastButOne = 0.4;

/// Of an embedding, for being looked up. A head has it as a floor, in case its logits seem small.
constexpr double kLookUp = 0.35;

/// Of all matrices together where names tell no role: about that of all roles.
constexpr double kAllMatrices = 14;

/// The loss for each unit of variance in the logits' noise. Theory gives (1 − Σp²) / 2.
constexpr double kLogitNoise = 0.2;

/// Massive inputs of a few tokens swell a layer's signal by their concentration, which hides its
/// error. This power of the concentration restores it.
constexpr double kConcentration = 0.6;

/// However little its calibration makes of an error, this much of the plain loss counts: the inputs
/// that it passes over still serve the other tokens.
constexpr double kPlainFloor = 0.25;

/// An expert that the calibration text seldom reached still serves other texts, so it counts at
/// least this much of its layer's mean.
constexpr double kIdleExpert = 0.25;

double meanFisherOf(const Calibration* calibration) {
  if (!calibration || calibration->fisher.empty()) return 0;
  const std::vector<float>& fisher = calibration->fisher;
  return std::accumulate(fisher.begin(), fisher.end(), 0.0) / static_cast<double>(fisher.size());
}

/// Σ importance over all inputs, divided by the same sum without the top hundredth.
double concentrationOf(const Calibration& calibration) {
  std::vector<float> sorted = calibration.importance;
  const auto top = sorted.end() - std::ssize(sorted) / 100;
  std::nth_element(sorted.begin(), top, sorted.end());
  const double rest = std::accumulate(sorted.begin(), top, 0.0);
  return rest > 0 ? std::accumulate(top, sorted.end(), rest) / rest : 1;
}

/// What precedes the layer's number: a vision tower is another stack than the decoder.
std::string_view stackOf(std::string_view name) {
  return name.substr(0, name.find_first_of("0123456789"));
}

/// Counts what the tensors share: the layers of a stack, and the experts of a layer.
class LayerCounts {
 public:
  explicit LayerCounts(const PreparedModel& model) : spec_(specOf(model.catalogue())) {
    for (std::size_t i = 0; i < model.tensors().size(); ++i) {
      const TensorInfo& tensor = model.tensors()[i];
      if (tensor.shape.size() < 2) continue;
      ++matrices_;
      const Place place = spec_.of(tensor.name).place;
      if (!place.depth || place.role == Other) continue;
      int& last = lastLayers_[stackOf(tensor.name)];
      last = std::max(last, *place.depth);
      if (!place.expert) continue;
      Experts& experts = experts_[keyOf(tensor, place)];
      ++experts.count;
      experts.fisher += meanFisherOf(model.calibrationOf(i));
    }
  }

  Sensitivity sensitivityOf(const TensorInfo& tensor, const Calibration* calibration) const {
    const Place place = spec_.of(tensor.name).place;
    if (place.role == Embedding || place.role == Head) return {kLookUp, kLookUp};
    const auto* weights = std::ranges::find(kRoles, place.role, &RoleWeights::role);
    if (weights == std::end(kRoles) || !place.depth || tensor.shape.size() < 2) {
      const double even = kAllMatrices / std::max(matrices_, 1.0);
      return {even, even};
    }

    const int last = lastLayers_.at(stackOf(tensor.name));
    double factor = shareOf(tensor, place, calibration) / (last + 1.0);
    if (*place.depth == 0) {
      factor *= weights->first;
    } else if (*place.depth >= last - 1) {
      factor *= std::pow(weights->last, *place.depth == last ? 1 : kLastButOne);
    }
    Sensitivity sensitivity{factor * weights->plain, factor * weights->calibrated};
    if (calibration && (place.role == Down || place.role == AttentionOutput)) {
      sensitivity.calibrated *= std::pow(concentrationOf(*calibration), kConcentration);
    }
    if (place.expert) {
      const Experts& experts = experts_.at(keyOf(tensor, place));
      sensitivity.leastFisher = kIdleExpert * experts.fisher / experts.count;
    }
    return sensitivity;
  }

 private:
  using Layer = std::tuple<std::string_view, int, LayerRole>;
  struct Experts {
    double count = 0;
    double fisher = 0;  ///< The sum of their means.
  };

  static Layer keyOf(const TensorInfo& tensor, const Place& place) {
    return {stackOf(tensor.name), *place.depth, place.role};
  }

  /// An expert that the calibration text never reached still serves other texts.
  double shareOf(const TensorInfo& tensor, const Place& place,
                 const Calibration* calibration) const {
    if (!place.expert) return 1;
    const double even = 1 / experts_.at(keyOf(tensor, place)).count;
    return calibration ? std::midpoint(even, calibration->shares.front()) : even;
  }

  const ModelSpec& spec_;
  std::map<std::string_view, int> lastLayers_;
  std::map<Layer, Experts> experts_;
  double matrices_ = 0;
};

}  // namespace

std::vector<Sensitivity> sensitivitiesOf(const PreparedModel& model) {
  const LayerCounts counts(model);
  std::vector<Sensitivity> sensitivities;
  sensitivities.reserve(model.tensors().size());
  for (std::size_t i = 0; i < model.tensors().size(); ++i) {
    sensitivities.push_back(counts.sensitivityOf(model.tensors()[i], model.calibrationOf(i)));
  }

  const ModelSpec& spec = specOf(model.catalogue());
  const std::optional<std::size_t> number = headOf(model, model.calibrations);
  if (!number) return sensitivities;
  const TensorInfo& head = model.tensors()[*number];
  const std::optional<double> squares = guessHeadInputSquares(model);
  // An embedding with no final norm beside it is an encoder's, unless it was seen to get inputs.
  if (!squares && spec.of(head.name).place.role == Embedding && !model.calibrationOf(*number))
    return sensitivities;
  sensitivities[*number].logits = static_cast<double>(head.shape.front());
  sensitivities[*number].inputSquares = squares.value_or(static_cast<double>(head.shape.back()));
  return sensitivities;
}

double lossOf(const TensorResult& result, std::span<const Sensitivity> sensitivities) {
  const Statistics& statistics = result.statistics;
  if (statistics.count == 0) return 0;
  const auto ratio = [](double error, double signal) { return signal > 0 ? error / signal : 0; };
  const Sensitivity& own = sensitivities[result.tensor];
  if (result.predictedKl)
    return std::max(*result.predictedKl, own.leastFisher * statistics.errorSquares);
  double loss = own.plain * ratio(statistics.errorSquares, statistics.weightSquares);
  double logitNoise = own.inputSquares * statistics.mse();
  if (const std::optional<ErrorSums>& sums = result.output ? result.output : result.weighted;
      sums && sums->signal > 0) {
    loss = std::max(own.calibrated * sums->error / sums->signal, kPlainFloor * loss);
    logitNoise = ratio(sums->error, own.logits);
  }
  loss += kLogitNoise * logitNoise;
  // An error that overflowed must lose to any other, and still add up.
  constexpr double kWorst = 1e100;
  return loss < kWorst ? loss : kWorst;
}

}  // namespace quantscope
