#include "engine/saved/records.h"

#include <algorithm>
#include <cmath>

#include "engine/analysis/metrics.h"
#include "engine/compare/foreign_scheme.h"
#include "engine/io/limits.h"
#include "engine/model/natural_order.h"
#include "engine/model/turn.h"

namespace quantscope::saved {
namespace {

constexpr std::size_t kMostCodes = 2048;

/// Marks the name of a stored type that is no scheme.
constexpr char kForeignMark = '!';

void transferScheme(Archive& archive, const std::string& path, OptionalScheme& scheme) {
  std::string text;
  if (scheme) text = isForeign(*scheme) ? kForeignMark + scheme->type->name : toString(*scheme);
  archive.list(path, text);
  if (!archive.reads() || text.empty()) return;
  scheme = text.front() == kForeignMark ? foreignScheme(text.substr(1)) : parseScheme(text);
}

void transferShape(Archive& archive, const std::string& path, std::vector<std::int64_t>& shape) {
  archive.list(path, shape);
  std::int64_t elements = 1;
  for (const std::int64_t length : shape) {
    archive.require(length >= 0 && length <= limits::kElements / elements, path);
    elements *= std::max<std::int64_t>(length, 1);
  }
}

/// Counts of no more than `most` things in all.
void transferCounts(Archive& archive, const std::string& path, std::vector<std::int64_t>& counts,
                    std::int64_t most) {
  archive.list(path, counts);
  for (const std::int64_t count : counts) {
    archive.require(count >= 0 && count <= most, path);
    most -= count;
  }
}

void transferHistogram(Archive& archive, const std::string& path, Histogram& histogram,
                       std::int64_t most) {
  std::vector<std::uint16_t> keys;
  std::vector<std::int64_t> counts;
  for (const Histogram::Bin& bin : histogram.bins()) {
    keys.push_back(static_cast<std::uint16_t>(bin.key));
    counts.push_back(bin.count);
  }
  archive.list(path + "/keys", keys);
  transferCounts(archive, path + "/counts", counts, most);
  if (!archive.reads()) return;
  archive.require(keys.size() == counts.size(), path);
  std::vector<Histogram::Bin> bins;
  for (std::size_t i = 0; i < keys.size(); ++i) {
    archive.require(keys[i] < Histogram::kKeyCount, path);
    bins.push_back({keys[i], counts[i]});
  }
  histogram = Histogram(std::move(bins));
}

void transferSums(Archive& archive, const std::string& path, ErrorSums& sums) {
  archive.number(path + "/error", sums.error);
  archive.number(path + "/signal", sums.signal);
}

void transferSums(Archive& archive, const std::string& path, double& sum) {
  archive.magnitude(path + "/value", sum);
}

template <class Sums>
void transferSums(Archive& archive, const std::string& path, std::optional<Sums>& sums) {
  // A file from before a metric lacks its columns, so a new metric needs no new version.
  if (archive.lacks(path)) return;
  bool known = sums.has_value();
  Sums values = sums.value_or(Sums());
  archive.flag(path + "/known", known);
  transferSums(archive, path, values);
  if (known) sums = values;
}

void transferTensor(Archive& archive, TensorInfo& tensor) {
  archive.list("tensors/name", tensor.name);
  std::string type(tensor.type == DataType::Other ? "" : toString(tensor.type));
  archive.list("tensors/type", type);
  tensor.type = dataTypeNamed(type).value_or(DataType::Other);
  archive.list("tensors/type_name", tensor.typeName);
  transferShape(archive, "tensors/shape", tensor.shape);
  archive.count("tensors/stored_bytes", tensor.storedBytes);
  archive.flag("tensors/channels_first", tensor.channelsFirst);
  archive.list("tensors/layer", tensor.label.layer);
  archive.list("tensors/layer_class", tensor.label.layerClass);
  archive.list("tensors/part", tensor.label.part);
  archive.list("tensors/note", tensor.note);
  archive.list("tensors/export_name", tensor.exportName);
  archive.list("tensors/rearranged", tensor.rearranged);
}

/// A file has a rare column only if one of its records needs it.
bool hasRare(const Archive& archive, const char* column, const auto& records, const auto& needs) {
  return archive.reads() ? archive.columns().contains(column) : std::ranges::any_of(records, needs);
}

void transferTurnsAndTies(Archive& archive, std::vector<TensorInfo>& tensors) {
  const bool turns = hasRare(archive, "tensors/turned", tensors, &TensorInfo::turned);
  const bool ties = hasRare(archive, "tensors/tied_to/length", tensors,
                            [](const TensorInfo& tensor) { return !tensor.tiedTo.empty(); });
  for (TensorInfo& tensor : tensors) {
    if (ties) archive.list("tensors/tied_to", tensor.tiedTo);
    if (turns) archive.flag("tensors/turned", tensor.turned);
    if (!tensor.turned) continue;
    Turn turn = tensor.turn.value_or(Turn{.shape = tensor.shape});
    archive.list("turns/source_shape", turn.sourceShape);
    archive.list("turns/axes", turn.axes);
    archive.require(isValid(turn) && tensor.elements() > 0, "turns");
    tensor.turn = std::move(turn);
  }
}

void transferAssignment(Archive& archive, const TensorInfo& tensor, Assignment& assignment) {
  transferScheme(archive, "results/scheme", assignment.scheme);
  transferScheme(archive, "results/fallback_from", assignment.fallbackFrom);
  archive.list("results/reason", assignment.reason);
  archive.count("results/bytes", assignment.bytes);
  archive.count("results/rows", assignment.matrix.rows);
  archive.count("results/columns", assignment.matrix.columns);
  if (!assignment.scheme) return;
  const auto [rows, columns] = assignment.matrix;
  archive.require(isFloating(tensor.type) && rows > 0 && columns > 0 &&
                      tensor.elements() % rows == 0 && tensor.elements() / rows == columns,
                  "results/rows");
}

void transferProfile(Archive& archive, const TensorInfo& tensor, TensorResult& result) {
  bool known = result.profile != nullptr;
  Profile profile = known ? *result.profile : Profile();
  archive.flag("weights/known", known);
  archive.count("weights/count", profile.count);
  archive.count("weights/non_finite", profile.nonFinite);
  archive.number("weights/minimum", profile.minimum);
  archive.number("weights/maximum", profile.maximum);
  archive.magnitude("weights/squares", profile.sumSquares);
  transferHistogram(archive, "histograms/weights", profile.values, tensor.elements());
  archive.require((known || !result.assignment.scheme) && profile.count <= tensor.elements() &&
                      profile.nonFinite <= profile.count && std::isfinite(profile.minimum) &&
                      std::isfinite(profile.maximum),
                  "weights");
  if (known && archive.reads()) result.profile = std::make_shared<Profile>(std::move(profile));
}

void transferStatistics(Archive& archive, std::int64_t weights, Statistics& statistics) {
  archive.count("results/count", statistics.count);
  archive.magnitude("results/weight_squares", statistics.weightSquares);
  archive.magnitude("results/error_squares", statistics.errorSquares);
  archive.magnitude("results/decoded_squares", statistics.decodedSquares);
  archive.number("results/products", statistics.products);
  archive.number("results/max_error", statistics.maxError);
  archive.count("results/max_error_at", statistics.maxErrorAt);
  archive.count("results/zero_scales", statistics.zeroScales);
  archive.count("results/scales_saturated_high", statistics.scalesSaturatedHigh);
  archive.count("results/scales_saturated_low", statistics.scalesSaturatedLow);
  transferHistogram(archive, "histograms/errors", statistics.errors, weights);
  transferHistogram(archive, "histograms/scales", statistics.scales, weights);
  transferCounts(archive, "histograms/codes", statistics.codeUse, weights);
  archive.require(statistics.count <= weights && statistics.maxErrorAt <= weights &&
                      statistics.maxError >= 0 && std::isfinite(statistics.products) &&
                      statistics.codeUse.size() <= kMostCodes,
                  "results");
}

void transferResult(Archive& archive, const TensorInfo& tensor, TensorResult& result) {
  transferAssignment(archive, tensor, result.assignment);
  archive.magnitude("results/bits_per_weight", result.bitsPerWeight);
  transferProfile(archive, tensor, result);
  transferStatistics(archive, tensor.elements(), result.statistics);
  forEachStored([&](const std::string& name, auto member) {
    transferSums(archive, "results/" + name, result.*member);
  });

  result.warnings.resize(
      archive.length("results/warnings", result.warnings.size(), "warnings/length", 8));
  for (std::string& warning : result.warnings) archive.list("warnings", warning);
  result.experts.resize(
      archive.length("results/experts", result.experts.size(), "experts/weighted/error", 8));
  for (ExpertErrors& expert : result.experts) {
    transferSums(archive, "experts/weighted", expert.weighted);
    transferSums(archive, "experts/output", expert.output);
    transferSums(archive, "experts/predicted_kl", expert.predictedKl);
  }
}

void transferPoint(Archive& archive, const std::string& path, SweepPoint& point) {
  archive.count(path + "/bytes", point.bytes);
  archive.count(path + "/kept_bytes", point.keptBytes);
  archive.count(path + "/weights", point.weights);
  archive.count(path + "/fallbacks", point.fallbacks);
  archive.magnitude(path + "/weight_squares", point.weightSquares);
  archive.magnitude(path + "/error_squares", point.errorSquares);
  archive.number(path + "/max_error", point.maxError);
  transferSums(archive, path + "/predicted_kl", point.predictedKl);
}

void transferSweep(Archive& archive, std::size_t tensors, Sweep& sweep) {
  archive.list("sweep/tensors", sweep.tensors);
  archive.require(
      std::ranges::adjacent_find(sweep.tensors, std::greater_equal()) == sweep.tensors.end() &&
          (sweep.tensors.empty() || sweep.tensors.back() < tensors),
      "sweep/tensors");
  sweep.entries.resize(archive.length("sweep/count", sweep.entries.size(), "sweep/model/bytes", 8));
  for (Sweep::Entry& entry : sweep.entries) {
    OptionalScheme scheme = archive.reads() ? OptionalScheme() : entry.scheme;
    transferScheme(archive, "sweep/scheme", scheme);
    archive.require(scheme.has_value(), "sweep/scheme");
    entry.scheme = scheme.value();
    transferPoint(archive, "sweep/model", entry.model);
    entry.tensors.resize(sweep.tensors.size());
    for (SweepPoint& point : entry.tensors) transferPoint(archive, "sweep/each", point);
  }
}

void transferMetadata(Archive& archive, std::map<std::string, std::string>& metadata) {
  std::vector<std::pair<std::string, std::string>> entries(metadata.begin(), metadata.end());
  entries.resize(archive.length("metadata/count", entries.size(), "metadata/key/length", 8));
  for (auto& [key, value] : entries) {
    archive.list("metadata/key", key);
    archive.list("metadata/value", value);
    metadata[key] = value;
  }
}

}  // namespace

void transfer(Archive& archive, Records& records) {
  const std::size_t count =
      archive.length("tensors/count", records.tensors.size(), "tensors/stored_bytes", 8);
  archive.require(std::cmp_less_equal(count, limits::kTensors), "tensors/count");
  records.tensors.resize(count);
  records.results.resize(count);
  std::int64_t elements = 0;
  std::int64_t bytes = 0;
  for (std::size_t i = 0; i < count; ++i) {
    TensorInfo& tensor = records.tensors[i];
    transferTensor(archive, tensor);
    // Results find their tensors by place, and a model finds them by this order.
    archive.require(i == 0 || naturalLess(records.tensors[i - 1].name, tensor.name),
                    "tensors/name");
    records.results[i].tensor = i;
    transferResult(archive, tensor, records.results[i]);
    elements += tensor.elements();
    bytes += std::max(tensor.storedBytes, records.results[i].assignment.bytes);
    archive.require(elements <= limits::kElements && bytes <= 64 * limits::kElements, "tensors");
  }
  transferTurnsAndTies(archive, records.tensors);
  if (hasRare(archive, "results/sampled", records.results, &TensorResult::sampled)) {
    for (TensorResult& result : records.results) archive.flag("results/sampled", result.sampled);
  }

  records.unmatched.resize(
      archive.length("unmatched/count", records.unmatched.size(), "unmatched/name/length", 8));
  for (Unmatched& tensor : records.unmatched) {
    archive.list("unmatched/name", tensor.name);
    archive.flag("unmatched/in_original", tensor.inOriginal);
    transferShape(archive, "unmatched/shape", tensor.shape);
    archive.list("unmatched/reason", tensor.reason);
  }
  transferSweep(archive, count, records.sweep);
  transferMetadata(archive, records.metadata);
}

}  // namespace quantscope::saved
