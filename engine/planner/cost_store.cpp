#include "engine/planner/cost_store.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>
#include <nlohmann/json.hpp>
#include <set>

#include "engine/analysis/content_key.h"
#include "engine/architecture/model_spec.h"
#include "engine/io/input_file.h"
#include "engine/platform/environment.h"

namespace quantscope {
namespace {

namespace fs = std::filesystem;

constexpr const char* kCostsExtension = ".costs";

/// The weights, and the activations that they are calibrated on.
std::set<const Model*> sourcesOf(const PreparedModel& model) {
  std::set<const Model*> sources{&model.opened()};
  for (const auto& calibration : model.calibrations) {
    if (calibration && calibration->activations) sources.insert(calibration->activations.get());
  }
  return sources;
}

/// Of the files of those and of the running program, which stands for the version of the code.
/// Nothing if any is not on a disk.
std::optional<std::set<std::string>> fileIdentitiesOf(const PreparedModel& model) {
  std::vector<fs::path> files{runningProgram()};
  for (const Model* source : sourcesOf(model)) {
    if (source->catalogue().files.empty()) return std::nullopt;
    std::ranges::copy(source->catalogue().files, std::back_inserter(files));
  }
  std::set<std::string> identities;
  for (const fs::path& file : files) {
    const std::optional<FileStatus> status = statusOf(file);
    if (!status) return std::nullopt;
    identities.insert(fmt::format("{} {} {}.{} {}.{}", status->inode, status->size,
                                  status->modified.seconds, status->modified.nanoseconds,
                                  status->changed.seconds, status->changed.nanoseconds));
  }
  return identities;
}

std::optional<ContentKey> keyOfCosts(const PreparedModel& model,
                                     std::span<const Sensitivity> sensitivities,
                                     const FeedbackShares& shares, std::string_view method) {
  const auto identities = fileIdentitiesOf(model);
  if (!identities) return std::nullopt;
  ContentKey key{};
  const auto add = [&](const auto& values) {
    key = keyOfBytes(key, std::as_bytes(std::span(values)));
  };
  std::ranges::for_each(*identities, add);
  add(model.preparation.target);
  add(method);
  if (const ModelConfig* config = specOf(model.opened().catalogue()).config()) add(config->text);
  add(sensitivities);
  for (std::size_t i = 0; i < model.tensors().size(); ++i) {
    add(model.tensors()[i].name);
    add(std::array{shares.empty() ? 0 : shares[i].value_or(0)});
    if (const Calibration* calibration = model.calibrationOf(i)) {
      add(calibration->importance);
      add(calibration->fisher);
      add(calibration->shares);
    }
  }
  return key;
}

/// Throws FileError if a file has changed since it was opened. Results that are remembered from
/// before would otherwise be kept as those of its new content.
void requireUnchanged(const Model& source) {
  std::array<std::byte, sizeof(double)> first{};
  for (std::size_t i = 0; i < source.tensors().size(); ++i) {
    const TensorInfo& tensor = source.tensors()[i];
    if (!isFloating(tensor.type) || tensor.elements() == 0 || !tensor.note.empty()) continue;
    source.read(i, 0, std::span(first).first(bytesOf(tensor.type)));
  }
}

void trimCosts(const fs::path& folder) {
  std::error_code ignored;  // Another process may be trimming too.
  std::vector<std::pair<fs::file_time_type, fs::path>> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    if (entry.path().extension() != kCostsExtension) continue;
    files.emplace_back(entry.last_write_time(ignored), entry);
  }
  std::ranges::sort(files, std::greater());
  std::int64_t bytes = 0;
  for (const auto& [used, path] : files) {
    bytes += statusOf(path).value_or(FileStatus()).size;
    if (bytes > CostStore::kMostBytes) fs::remove(path, ignored);
  }
}

}  // namespace

CostStore::CostStore(ModelPointer model, std::span<const Sensitivity> sensitivities,
                     const FeedbackShares& shares, std::string_view method)
    : model_(std::move(model)) {
  std::int64_t weights = 0;
  for (const TensorInfo& tensor : model_->tensors()) weights += tensor.elements();
  if (weights < kFewestWeights) return;
  const std::optional<ContentKey> key = keyOfCosts(*model_, sensitivities, shares, method);
  if (!key) return;
  path_ = cacheFolder() / "candidates" /
          fmt::format("{:016x}{:016x}{}", (*key)[1], (*key)[0], kCostsExtension);
  try {
    load();
  } catch (const FileError&) {
    entries_.clear();
  } catch (const SchemeError&) {
    entries_.clear();
  }
}

const CostStore::Entry* CostStore::find(std::size_t tensor, const OptionalScheme& asked) const {
  if (entries_.empty()) return nullptr;
  const auto found = entries_.find({tensor, toString(asked)});
  return found == entries_.end() ? nullptr : &found->second;
}

void CostStore::add(std::size_t tensor, const OptionalScheme& asked, Entry entry) {
  if (path_.empty()) return;
  entries_.insert_or_assign({tensor, toString(asked)}, std::move(entry));
  hasNews_ = true;
}

/// A file is the digest of the rest, and then a row for each entry, in CBOR.
void CostStore::load() {
  const std::string bytes = InputFile(path_).peek(0, kMostBytes);
  ContentKey digest{};
  if (bytes.size() < sizeof digest) return;
  std::memcpy(digest.data(), bytes.data(), sizeof digest);
  const std::string_view rows = std::string_view(bytes).substr(sizeof digest);
  if (keyOfBytes({}, std::as_bytes(std::span(rows))) != digest) return;

  std::map<std::string, OptionalScheme> schemes;
  const auto schemeOf = [&](const std::string& text) {
    const auto [known, isNew] = schemes.try_emplace(text);
    if (isNew) known->second = parseChoice(text);
    return known->second;
  };
  for (const nlohmann::json& row : nlohmann::json::from_cbor(rows)) {
    const Matrix matrix{row[3], row[4]};
    Assignment outcome{schemeOf(row[2]), matrix, row[5], row[6], schemeOf(row[7])};
    entries_[{row[0].get<std::size_t>(), row[1].get<std::string>()}] = {std::move(outcome), row[8],
                                                                        row[9]};
  }
  std::error_code ignored;
  fs::last_write_time(path_, fs::file_time_type::clock::now(), ignored);
}

/// The digest tells a file that was cut short, so this waits for no disk.
void CostStore::save() const {
  if (!hasNews_) return;
  try {
    for (const Model* source : sourcesOf(*model_)) requireUnchanged(*source);
  } catch (const FileError&) {
    return;
  }
  nlohmann::json rows = nlohmann::json::array();
  for (const auto& [key, entry] : entries_) {
    const Assignment& outcome = entry.outcome;
    rows.push_back({key.first, key.second, toString(outcome.scheme), outcome.matrix.rows,
                    outcome.matrix.columns, outcome.bytes, outcome.reason,
                    toString(outcome.fallbackFrom), entry.loss, entry.noise});
  }
  std::string bytes;
  nlohmann::json::to_cbor(rows, bytes);
  const ContentKey digest = keyOfBytes({}, std::as_bytes(std::span(bytes)));
  std::error_code ignored;
  create_directories(path_.parent_path(), ignored);
  std::ofstream(path_, std::ios::binary)
      .write(reinterpret_cast<const char*>(digest.data()), sizeof digest)
      .write(bytes.data(), std::ssize(bytes));
  trimCosts(path_.parent_path());
}

}  // namespace quantscope
