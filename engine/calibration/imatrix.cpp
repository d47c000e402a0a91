#include "engine/calibration/imatrix.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "engine/errors.h"
#include "engine/io/byte_reader.h"
#include "engine/io/limits.h"
#include "engine/model/load_weights.h"
#include "engine/readers/diagnosis.h"
#include "engine/readers/reader.h"
#include "engine/text.h"

namespace quantscope {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFisher = ".fisher";
constexpr std::int32_t kLongestName = 4096;

/// Far more than any model has. A compressed file may claim any number.
constexpr std::int64_t kMostValues = std::int64_t{1} << 30;

[[noreturn]] void refuseEntry(const fs::path& path, std::string_view name,
                              std::string_view problem) {
  throw FileError(path, fmt::format("is damaged: the entry for {} {}", inQuotes(name), problem));
}

/// Turns sums into means.
void divide(std::span<float> sums, double count, const ImatrixEntry& entry, const fs::path& path) {
  for (float& value : sums) {
    const double mean = count > 0 ? value / count : 1;
    if (std::isnan(value) || value < 0 || mean > kMostImportance) {
      refuseEntry(path, entry.name, fmt::format("holds {}, which is no sum of squares", value));
    }
    value = static_cast<float>(mean);
  }
}

std::vector<float> readFloats(const Model& file, std::size_t tensor) {
  const TensorInfo& info = file.tensors()[tensor];
  if (!isFloating(info.type)) {
    refuseEntry(file.catalogue().path, info.name, "is of type " + info.typeName);
  }
  return floatsOf(file, tensor, {0, info.elements()});
}

std::vector<float> readFisher(const Model& file, const ImatrixEntry& entry) {
  const fs::path& path = file.catalogue().path;
  const std::optional<std::size_t> tensor = file.find(entry.name + std::string(kFisher));
  if (!tensor || file.tensors()[*tensor].elements() != std::ssize(entry.importance)) {
    refuseEntry(path, entry.name, "has no Fisher diagonal as long as its sums");
  }
  std::vector<float> fisher = readFloats(file, *tensor);
  divide(fisher, 1, entry, path);
  return fisher;
}

std::vector<ImatrixEntry> readTensors(const std::shared_ptr<const Model>& file) {
  const fs::path& path = file->catalogue().path;
  std::vector<ImatrixEntry> entries;
  std::int64_t values = 0;
  for (std::size_t tensor = 0; tensor < file->tensors().size(); ++tensor) {
    const TensorInfo& sums = file->tensors()[tensor];
    if (!sums.name.ends_with(kImatrixSums)) continue;
    ImatrixEntry entry{sums.name.substr(0, sums.name.size() - kImatrixSums.size())};
    const std::optional<std::size_t> counts = file->find(entry.name + std::string(kImatrixCounts));
    if (!counts) refuseEntry(path, entry.name, "has sums but no counts");
    const std::int64_t experts = file->tensors()[*counts].elements();
    if (experts == 0 || sums.elements() == 0 || sums.elements() % experts != 0) {
      refuseEntry(path, entry.name,
                  fmt::format("has {} sums for {} counts", sums.elements(), experts));
    }
    if (values += sums.elements(); values > kMostValues) {
      throw FileError(path, fmt::format("has more values than the limit of {}", kMostValues));
    }

    entry.importance = readFloats(*file, tensor);
    const std::int64_t inputs = sums.elements() / experts;
    for (const float count : readFloats(*file, *counts)) {
      if (!std::isfinite(count) || count < 0) {
        refuseEntry(path, entry.name, fmt::format("counts {} tokens", count));
      }
      divide(std::span(entry.importance).subspan(entry.tokens.size() * inputs, inputs), count,
             entry, path);
      entry.tokens.push_back(count);
    }
    entries.push_back(std::move(entry));
  }
  if (entries.empty()) {
    throw FileError(path,
                    fmt::format("is not an importance matrix, as no tensor's name ends in {}; "
                                "llama-imatrix makes one",
                                inQuotes(kImatrixSums)));
  }
  return entries;
}

std::vector<ImatrixEntry> readLegacy(const std::shared_ptr<const InputFile>& file) {
  const fs::path& path = file->path();
  ByteReader reader({file, 0, file->size()}, path);
  std::vector<ImatrixEntry> entries;
  std::set<std::string> names;
  for (auto left = reader.number<std::int32_t>(); left > 0; --left) {
    const auto length = reader.number<std::int32_t>();
    if (length <= 0 || length > kLongestName) {
      throw FileError(path, fmt::format("is damaged: entry {} has a name of {} bytes",
                                        entries.size() + 1, length));
    }
    ImatrixEntry& entry = entries.emplace_back(ImatrixEntry{std::string(reader.take(length))});
    if (!names.insert(entry.name).second) refuseEntry(path, entry.name, "is there twice");
    const auto calls = reader.number<std::int32_t>();
    const auto count = reader.number<std::int32_t>();
    if (calls < 0 || count <= 0) {
      refuseEntry(path, entry.name, fmt::format("has {} values from {} calls", count, calls));
    }
    const Extent values = reader.skip(std::int64_t{count} * 4);
    entry.importance.resize(count);
    values.read(0, std::as_writable_bytes(std::span(entry.importance)));
    // llama.cpp takes the values of an entry without calls as they are.
    divide(entry.importance, std::max(calls, 1), entry, path);
  }
  return entries;
}

}  // namespace

std::shared_ptr<const Model> openTensorFile(const fs::path& path, const std::string& versionKey) {
  Contents contents = readWeightFile(path);
  if (const auto version = contents.metadata.find(versionKey);
      version != contents.metadata.end() && version->second != "1") {
    throw FileError(path, "is of version " + inQuotes(version->second) +
                              ", and this program reads version 1; use a newer Quantscope");
  }
  return makeModel({.path = path}, std::move(contents));
}

/// It has no magic number, but starts with two small numbers and a name.
bool probeLegacyImatrix(std::string_view head) {
  std::int32_t numbers[2] = {};
  if (head.size() <= sizeof numbers) return false;
  head.copy(reinterpret_cast<char*>(numbers), sizeof numbers);
  return numbers[0] > 0 && numbers[0] <= limits::kTensors && numbers[1] > 0 &&
         numbers[1] <= kLongestName && head[sizeof numbers] > ' ';
}

std::vector<ImatrixEntry> readImatrix(const fs::path& path) {
  const auto file = std::make_shared<const InputFile>(path);
  const std::string head = file->peek(0, kProbeBytes);
  if (probeLegacyImatrix(head)) return readLegacy(file);
  if (readerFor(head) == nullptr) {
    throw FileError(path, head.empty() ? diagnose(head)
                                       : "is not an importance matrix in either of llama.cpp's "
                                         "forms; llama-imatrix makes one");
  }
  return readTensors(openTensorFile(path, "quantscope.imatrix"));
}

std::vector<ImatrixEntry> readCalibration(const fs::path& path) {
  const std::string head = InputFile(path).peek(0, kProbeBytes);
  const auto file = readerFor(head) != nullptr ? openTensorFile(path, kCalibrationKey) : nullptr;
  if (!file || !file->catalogue().metadata.contains(kCalibrationKey)) {
    const auto hasSums = [](const TensorInfo& info) { return info.name.ends_with(kImatrixSums); };
    const bool isImatrix =
        file ? std::ranges::any_of(file->tensors(), hasSums) : probeLegacyImatrix(head);
    throw FileError(path, isImatrix ? "is an importance matrix, not a calibration; give it as one"
                                    : "is not a calibration; `quantscope-cli calibrate` makes one");
  }
  std::vector<ImatrixEntry> entries = readTensors(file);
  for (ImatrixEntry& entry : entries) entry.fisher = readFisher(*file, entry);
  return entries;
}

}  // namespace quantscope
