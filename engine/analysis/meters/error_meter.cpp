#include "engine/analysis/meters/error_meter.h"

#include <algorithm>
#include <utility>

namespace quantscope {
namespace {

/// Cuts pieces where one expert ends and the next begins.
std::vector<ErrorMeter::Piece> byExpert(std::span<const ErrorMeter::Piece> pieces) {
  std::vector<ErrorMeter::Piece> parts;
  for (const ErrorMeter::Piece& piece : pieces) {
    const std::int64_t size = piece.sums->calibration->expertSize();
    for (std::int64_t done = 0; done < piece.originals.count;) {
      const std::int64_t first = piece.firstWeight + done;
      const std::int64_t count = std::min(piece.originals.count - done, size - first % size);
      parts.push_back({piece.sums, first, piece.originals.slice(done, count), piece.decoded + done,
                       piece.perUnit});
      done += count;
    }
  }
  return parts;
}

std::byte* take(std::byte*& next, std::int64_t bytes) {
  return std::exchange(next, next + roundUp(bytes, kMatrixAlignment));
}

}  // namespace

ErrorMeter::ErrorMeter(Device& device, const WorkLimits& limits)
    : device_(device), limits_(limits), comparer_(device.makeComparer()) {}

std::int64_t ErrorMeter::batchWeights(const WorkLimits& limits) {
  // Its packed bytes, its decoded value, two operands, an output and a sample, and a margin.
  constexpr std::int64_t kBytesPerWeight = 24;
  const bool ample = limits.residentBytes > 8 * limits.headroomBytes;
  return std::max({std::int64_t{1}, limits.stagingBytes / 4,
                   ample ? limits.headroomBytes / kBytesPerWeight : 0});
}

std::vector<Statistics> ErrorMeter::analyze(std::span<QuantizeJob> jobs,
                                            std::span<CalibratedSums* const> calibrated,
                                            Task& task) {
  // Each job that has calibrated sums gets room for the planes that it lacks, and for its decoded
  // values.
  std::vector<std::vector<std::int64_t>> sizes(jobs.size());
  std::int64_t bytes = 0;
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    if (!calibrated[i]) continue;
    const Layout layout(jobs[i].fit->scheme, jobs[i].fit->matrix);
    for (auto plane = static_cast<int>(jobs[i].planes.size()); plane < std::ssize(layout.planes());
         ++plane) {
      sizes[i].push_back(layout.bytesOf(plane, jobs[i].chunk));
    }
    sizes[i].push_back(jobs[i].weights.count * bytesOf(FloatType::F32));
    for (const std::int64_t size : sizes[i]) bytes += roundUp(size, kMatrixAlignment);
  }

  std::byte* next = decoded_.hold(bytes);
  std::vector<DecodeJob> decodings;
  std::vector<Piece> pieces;
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    if (!calibrated[i]) continue;
    QuantizeJob& job = jobs[i];
    for (std::size_t plane = 0; plane + 1 < sizes[i].size(); ++plane) {
      job.planes.push_back(take(next, sizes[i][plane]));
    }
    auto* values = reinterpret_cast<float*>(take(next, sizes[i].back()));
    decodings.push_back(
        {job.fit->scheme, job.chunk, {job.planes.begin(), job.planes.end()}, values});
    pieces.push_back({calibrated[i], job.chunk.firstWeight, job.weights, values, job.fit->perUnit});
  }

  std::vector<Statistics> statistics = device_.analyze(jobs);
  device_.decode(decodings);
  measure(pieces, task);
  return statistics;
}

void ErrorMeter::measure(std::span<const Piece> pieces, Task& task) {
  const std::vector<Piece> parts = byExpert(pieces);
  const auto expertOf = [](const Piece& part) {
    return part.firstWeight / part.sums->calibration->expertSize();
  };
  const auto operandsOf = [&](const Piece& part) {
    const std::vector<Samples>& samples = part.sums->calibration->samples;
    if (samples.empty() || samples[expertOf(part)].rows.empty()) return 0;
    return part.sums->needsSignals ? 2 : 1;
  };
  if (!outputs_ && std::ranges::any_of(parts, operandsOf)) {
    outputs_.emplace(device_, limits_, batchWeights(limits_));
  }
  const FloatType type = outputs_ ? outputs_->type() : FloatType::F32;
  std::int64_t bytes = 0;
  for (const Piece& part : parts) {
    bytes += operandsOf(part) * roundUp(part.originals.count * bytesOf(type), kMatrixAlignment);
  }

  std::byte* next = operands_.hold(bytes);
  std::vector<CompareJob> comparisons;
  std::vector<OutputMeter::Operand> products;
  for (const Piece& part : parts) {
    CalibratedSums& sums = *part.sums;
    const Calibration& calibration = *sums.calibration;
    const std::int64_t expert = expertOf(part);
    const auto operand = [&](std::vector<double>& squares) {
      std::byte* matrix = take(next, part.originals.count * bytesOf(type));
      products.push_back({&calibration, expert, matrix, part.originals.count / calibration.inputs,
                          &squares[expert]});
      return matrix;
    };
    comparisons.push_back(
        {.originals = part.originals,
         .decoded = part.decoded,
         .perUnit = part.perUnit,
         .roundsDecoded = sums.roundsDecoded,
         .importance = calibration.importanceOf(expert),
         .run = calibration.inputsFirst ? calibration.outputs : 1,
         .firstWeight = part.firstWeight,
         .errors = operandsOf(part) > 0 ? operand(sums.outputErrors) : nullptr,
         .weights = operandsOf(part) > 1 ? operand(sums.outputSignals) : nullptr});
  }

  // The Fisher diagonal is one more weighting of the same errors.
  std::vector<double*> divergences;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    CalibratedSums& sums = *parts[i].sums;
    if (sums.divergences.empty()) continue;
    if (sums.head)
      sums.head->add(device_, parts[i].firstWeight, parts[i].originals, parts[i].decoded);
    CompareJob job = comparisons[i];
    job.importance = sums.calibration->fisherOf(expertOf(parts[i]));
    job.errors = job.weights = nullptr;
    comparisons.push_back(job);
    divergences.push_back(&sums.divergences[expertOf(parts[i])]);
  }

  const std::vector<WeightedSquares> squares = comparer_->compare(comparisons, type);
  for (std::size_t i = 0; i < divergences.size(); ++i) {
    *divergences[i] += squares[parts.size() + i].error;
  }
  for (std::size_t i = 0; i < parts.size(); ++i) {
    parts[i].sums->weighted[expertOf(parts[i])] += {squares[i].error, squares[i].signal};
  }
  if (!products.empty()) outputs_->measure(products, task);
}

void ErrorMeter::releaseClosedFile() {
  if (outputs_) outputs_->releaseClosedFile();
}

}  // namespace quantscope
