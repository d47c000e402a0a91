#include "engine/calibration/activations.h"

#include <fmt/core.h>
#include <tbb/parallel_for.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>

#include "engine/calibration/imatrix.h"
#include "engine/errors.h"
#include "engine/model/load_weights.h"
#include "engine/readers/reader.h"
#include "engine/text.h"

namespace quantscope {
namespace {

constexpr std::string_view kBatchSizes = ".batch_sizes";
constexpr std::int64_t kMostSampledExperts = 1 << 20;

template <typename Integer>
std::vector<std::int64_t> readIntegers(const Model& file, std::size_t tensor) {
  std::vector<Integer> values(file.tensors()[tensor].elements());
  file.read(tensor, 0, std::as_writable_bytes(std::span(values)));
  return {values.begin(), values.end()};
}

std::vector<std::int64_t> readStarts(const Model& file, std::size_t tensor, std::int64_t rows) {
  const TensorInfo& info = file.tensors()[tensor];
  const auto refusal = [&](std::string_view problem) {
    return FileError(file.catalogue().path, fmt::format("{}: {}", inQuotes(info.name), problem));
  };
  if ((info.type != DataType::I64 && info.type != DataType::I32) || info.shape.size() != 1 ||
      info.elements() > kMostSampledExperts) {
    throw refusal("batch sizes must be a vector of int64 or int32, with one for each expert");
  }
  std::vector<std::int64_t> starts = info.type == DataType::I64
                                         ? readIntegers<std::int64_t>(file, tensor)
                                         : readIntegers<std::int32_t>(file, tensor);
  std::int64_t left = rows;
  for (const std::int64_t size : starts) {
    if (size < 0) throw refusal(fmt::format("a batch size is {}", size));
    if (size > left)
      throw refusal(fmt::format("the batch sizes add up to more than the {} rows", rows));
    left -= size;
  }
  if (left != 0)
    throw refusal(fmt::format("the batch sizes add up to {} of the {} rows", rows - left, rows));
  starts.insert(starts.begin(), 0);
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  return starts;
}

std::vector<float> meanSquares(const Model& file, const Samples& samples) {
  constexpr std::int64_t kValuesAtOnce = 1 << 18;
  const TensorInfo& info = file.tensors()[samples.tensor];
  const std::int64_t width = info.shape.back();
  const std::int64_t step = ceilDiv(kValuesAtOnce, width);
  const FloatType type = loadedType(info.type);
  std::vector<double> sums(width);
  std::vector<float> row(width);
  std::vector<std::byte> stored;
  for (std::int64_t first = samples.rows.begin; first < samples.rows.end; first += step) {
    const Range values{first * width, std::min(first + step, samples.rows.end) * width};
    stored.resize(values.size() * bytesOf(type));
    loadWeights(file, samples.tensor, values, stored.data());
    const Weights all{stored.data(), type, values.size()};
    for (std::int64_t start = 0; start < all.count; start += width) {
      widen(all.slice(start, width), row.data());
      for (std::int64_t i = 0; i < width; ++i) sums[i] += static_cast<double>(row[i]) * row[i];
    }
  }

  for (std::int64_t i = 0; i < width; ++i) {
    const double mean = sums[i] / static_cast<double>(samples.rows.size());
    if (!(mean <= kMostImportance)) {
      throw FileError(
          file.catalogue().path,
          fmt::format(
              "input {} of {} has {}; save it again in float32", i, inQuotes(info.name),
              std::isfinite(mean) ? "values too large to square" : "NaN or infinite values"));
    }
    row[i] = static_cast<float>(mean);
  }
  return row;
}

}  // namespace

Activations openActivations(const std::filesystem::path& path) {
  constexpr const char* kIsImatrix = "is an importance matrix, not sample inputs";
  if (probeLegacyImatrix(InputFile(path).peek(0, kProbeBytes))) throw FileError(path, kIsImatrix);
  Activations activations{openTensorFile(path, "quantscope.activations")};
  const Model& file = *activations.file;

  for (std::size_t tensor = 0; tensor < file.tensors().size(); ++tensor) {
    const TensorInfo& info = file.tensors()[tensor];
    if (info.name.ends_with(kImatrixSums)) throw FileError(path, kIsImatrix);
    if (info.name.ends_with(kBatchSizes)) {
      const std::string owner = info.name.substr(0, info.name.size() - kBatchSizes.size());
      if (file.find(owner)) continue;
      throw FileError(path, "has batch sizes but no samples for " + inQuotes(owner));
    }
    if (!isFloating(info.type) || info.shape.size() < 2 || info.shape.back() == 0) continue;

    ActivationEntry entry{
        .tensor = tensor, .rows = info.elements() / info.shape.back(), .width = info.shape.back()};
    if (const std::optional<std::size_t> sizes = file.find(info.name + std::string(kBatchSizes))) {
      entry.starts = readStarts(file, *sizes, entry.rows);
    }
    for (const auto name : std::views::split(info.name, ',')) {
      if (!name.empty())
        activations.entries.emplace_back(entry).name.assign(name.begin(), name.end());
    }
  }
  if (activations.entries.empty()) {
    throw FileError(path, "holds no sample inputs, which are floating-point [tokens, inputs]");
  }
  return activations;
}

std::vector<std::vector<float>> meanSquaresOf(const Model& file, std::span<const Samples> samples,
                                              Task& task) {
  constexpr std::int64_t kBytesAtOnce = 1 << 28;
  const auto sizeOf = [&](const Samples& part) {
    const TensorInfo& info = file.tensors()[part.tensor];
    return part.rows.size() * info.shape.back() * bytesOf(info.type);
  };
  for (const Samples& part : samples) task.expect(sizeOf(part));

  std::vector<std::vector<float>> means(samples.size());
  for (std::size_t end = 0; end < samples.size();) {
    const std::size_t first = end;
    std::int64_t bytes = 0;
    while (end < samples.size() && bytes < kBytesAtOnce) bytes += sizeOf(samples[end++]);
    tbb::parallel_for(first, end, [&](std::size_t i) { means[i] = meanSquares(file, samples[i]); });
    task.advance(bytes);
  }
  return means;
}

}  // namespace quantscope
