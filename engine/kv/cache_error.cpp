#include "engine/kv/cache_error.h"

#include <fmt/core.h>
#include <tbb/parallel_for.h>

#include <algorithm>
#include <cmath>

#include "engine/kv/cache_size.h"
#include "engine/text.h"

namespace quantscope {
namespace {

constexpr std::int64_t kBatchElements = 1 << 20;

std::vector<Range> batchesOf(const KvCapture::Layer& layer, std::int64_t pageSlots) {
  const std::int64_t columns = std::max(layer.keys.columns(), layer.values.columns());
  const std::int64_t each = roundUp(ceilDiv(kBatchElements, columns), pageSlots);
  std::vector<Range> batches;
  for (std::int64_t first = 0; first < layer.tokens; first += each) {
    batches.push_back({first, std::min(first + each, layer.tokens)});
  }
  return batches;
}

float scaleFor(const KvCapture& capture, const KvCapture::Layer& layer, KvPart part,
               const KvSettings& settings, Task& task) {
  if (!isFp8(settings.type)) return 1;
  if (settings.scales[part]) return *settings.scales[part];
  float peak = 0;
  for (const Range& tokens : batchesOf(layer, settings.pageSlots)) {
    for (const float value : capture.read(layer.part(part), tokens)) {
      if (isFinite(value)) peak = std::max(peak, std::abs(value));
    }
    task.advance(0);
  }
  if (peak == 0) return 1;
  return std::clamp(peak / largestOf(settings.type), kSmallestKvScale, kLargestKvScale);
}

/// A fitted scale is rounded, so the peak itself may lie a last place beyond the largest level.
double limitOf(const KvPages& pages) {
  const KvElement type = pages.geometry.type;
  if (isFp8(type)) return double{largestOf(type)} * pages.scale * (1 + double{FLT_EPSILON});
  if (type == KvElement::F32) return FLT_MAX;
  return type == KvElement::F16 ? kLargestHalf : kLargestBfloat;
}

KvError compare(std::span<const float> originals, const float* decoded, double limit) {
  KvError sums;
  for (const float original : originals) {
    const double stored = *decoded++;
    if (!isFinite(original)) {
      ++sums.nonFinite;
      continue;
    }
    const double error = std::abs(original - stored);
    ++sums.count;
    sums.signalSquares += double{original} * original;
    sums.errorSquares += error * error;
    sums.maxError = std::max(sums.maxError, error);
    sums.peak = std::max(sums.peak, std::abs(original));
    sums.clipped += std::abs(original) > limit ? 1 : 0;
    sums.zeroed += original != 0 && stored == 0 ? 1 : 0;
  }
  return sums;
}

void addErrors(const KvPages& pages, std::vector<KvError>& heads) {
  const KvGeometry& geometry = pages.geometry;
  const double limit = limitOf(pages);
  std::vector<float> decoded(geometry.columns());
  heads.resize(geometry.heads);
  for (std::int64_t slot = 0; slot < pages.tokens.size(); ++slot) {
    pages.decode(slot, decoded.data());
    for (std::int64_t head = 0; head < geometry.heads; ++head) {
      const std::int64_t first = head * geometry.headSize;
      const auto originals =
          std::span(pages.originals).subspan(slot * geometry.columns() + first, geometry.headSize);
      heads[head].merge(compare(originals, &decoded[first], limit));
    }
  }
}

KvErrors measureWith(const Device& device, const std::string& whyCpu, const KvCapture& capture,
                     const KvSettings& settings, Task& task) {
  const auto writer = device.makeKvWriter();
  const auto tokenBytes = [](const KvCapture::Layer& layer) {
    return 4 * (layer.keys.columns() + layer.values.columns());
  };
  for (const KvCapture::Layer& layer : capture.layers())
    task.expect(layer.tokens * tokenBytes(layer));

  KvErrors errors{settings, {device.name(), device.deviceName(), whyCpu}};
  for (const KvCapture::Layer& layer : capture.layers()) {
    ByPart<KvPartError>& result = errors.layers.emplace_back();
    for (const KvPart part : kKvParts)
      result[part].scale = scaleFor(capture, layer, part, settings, task);
    for (const Range& tokens : batchesOf(layer, settings.pageSlots)) {
      const ByPart<KvPages> pages = writePages(*writer, capture, layer, tokens, settings,
                                               {result.keys.scale, result.values.scale});
      tbb::parallel_for(0, 2,
                        [&](int i) { addErrors(pages[kKvParts[i]], result[kKvParts[i]].heads); });
      task.advance(tokens.size() * tokenBytes(layer));
    }
    for (const KvPart part : kKvParts) {
      for (const KvError& head : result[part].heads) result[part].total.merge(head);
      errors.total[part].merge(result[part].total);
    }
  }
  return errors;
}

}  // namespace

std::optional<double> KvError::sqnrDb() const {
  return ErrorSums{errorSquares, signalSquares}.sqnrDb();
}

double KvError::mse() const { return count > 0 ? errorSquares / static_cast<double>(count) : 0; }

void KvError::merge(const KvError& other) {
  count += other.count;
  signalSquares += other.signalSquares;
  errorSquares += other.errorSquares;
  maxError = std::max(maxError, other.maxError);
  peak = std::max(peak, other.peak);
  clipped += other.clipped;
  zeroed += other.zeroed;
  nonFinite += other.nonFinite;
}

std::vector<std::string> KvErrors::warnings() const {
  std::vector<std::string> warnings;
  for (const KvPart part : kKvParts) {
    const KvError& all = total[part];
    if (all.clipped > 0) {
      warnings.push_back(fmt::format("The {} reach {:.4g}, which clips {}.", toString(part),
                                     all.peak, formatCount(all.clipped, "element")));
    }
    if (all.nonFinite > 0) {
      warnings.push_back(fmt::format("The {} have NaN or Inf in {}, which the figures leave out.",
                                     toString(part), formatCount(all.nonFinite, "element")));
    }
  }
  return warnings;
}

KvErrors measureKvErrors(const KvCapture& capture, const KvSettings& settings,
                         const DeviceOptions& device, Task& task) {
  std::string whyCpu = "The CPU was chosen.";
  if (device.choice != DeviceChoice::Cpu) {
    try {
      return measureWith(*makeCudaDevice(), {}, capture, settings, task);
    } catch (const DeviceError& error) {
      if (device.choice == DeviceChoice::Cuda) throw;
      whyCpu = error.what();
    }
  }
  return measureWith(*makeCpuDevice(device.threads), whyCpu, capture, settings, task);
}

std::string kvMismatch(const KvCapture& capture, const KvShape& shape) {
  KvShape captured;
  for (const KvCapture::Layer& layer : capture.layers()) {
    captured.layers.push_back({layer.keys.heads, layer.keys.headSize, layer.values.headSize});
  }
  // Latent attention is captured in whichever form the model's code keeps it.
  if (captured.text() == shape.text() || shape.layers.front().valueSize == 0) return {};
  return fmt::format("The keys and values are of {}, but this model has {}.", captured.text(),
                     shape.text());
}

}  // namespace quantscope
