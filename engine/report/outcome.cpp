#include "engine/report/outcome.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "engine/analysis/fixed_results.h"
#include "engine/analysis/metrics.h"
#include "engine/platform/output_file.h"
#include "engine/text.h"

namespace quantscope {

DeviceInfo deviceOf(const Outcome& outcome) {
  const auto& fixed = outcome.model.fixed;
  return fixed ? fixed->device.value_or(outcome.device) : outcome.device;
}

std::string detailOfTotal(const Metric& metric, const Outcome& outcome) {
  const std::vector<TensorInfo>& tensors = outcome.model.tensors();
  const Totals& totals = outcome.totals;
  if (metric.ofOneWeight) {
    return totals.statistics.maxError > 0 ? "in " + tensors[totals.maxErrorTensor].name : "";
  }
  if (!metric.needs) return "over the quantized tensors";
  std::vector<std::pair<double, std::size_t>> values;
  for (const ResultPointer& result : outcome.results) {
    const std::optional<double> value = metric.ofTensor(*result);
    if (value && countsInTotals(outcome.model, *result))
      values.emplace_back(*value, result->tensor);
  }
  if (values.empty()) return {};
  std::ranges::sort(values);
  if (metric.addsUp) {
    const std::size_t largest = values.back().second;
    return fmt::format("over {}; {} of it from {}", formatCount(std::ssize(values), "tensor"),
                       formatShare(metric.shareOf(*outcome.results[largest], totals).value_or(0)),
                       tensors[largest].name);
  }
  // The total follows the layers with the largest outputs, so the median tells more of the rest.
  return fmt::format("over {}; median {}, at most {} in {}",
                     formatCount(std::ssize(values), "tensor"),
                     metric.format(values[values.size() / 2].first),
                     metric.format(values.back().first), tensors[values.back().second].name);
}

std::string describeEstimates(const Totals& totals) {
  if (totals.sampledTensors == 0) return {};
  return fmt::format("The errors of {} are estimated from a sample of trellis tiles.",
                     formatCount(static_cast<std::int64_t>(totals.sampledTensors), "tensor"));
}

void writeText(OutputFile& file, const std::function<void(const TextSink&)>& compose) {
  constexpr std::size_t kBufferBytes = 1 << 20;
  std::string pending;
  std::int64_t written = 0;
  const auto flush = [&] {
    file.reserve(written + std::ssize(pending));
    file.write(written, std::as_bytes(std::span(pending)));
    written += std::ssize(pending);
    pending.clear();
  };
  compose([&](std::string_view text) {
    pending += text;
    if (pending.size() >= kBufferBytes) flush();
  });
  flush();
  file.commit();
}

std::vector<std::string> sharedNotices(const PreparedModel& model) {
  std::vector<std::filesystem::path> paths = model.catalogue().files;
  paths.push_back(model.catalogue().path);
  for (const std::filesystem::path& file : model.preparation.files()) paths.push_back(file);
  if (model.fixed) paths.push_back(model.fixed->other);
  std::set<std::string, std::greater<>> folders;  // Each comes before those that hold it.
  for (const std::filesystem::path& path : paths) {
    const std::filesystem::path folder = path.parent_path();
    if (folder.is_absolute() && folder.has_relative_path()) folders.insert(folder / "");
  }
  std::vector<std::string> notices = model.notices;
  for (std::string& notice : notices) {
    for (const std::string& folder : folders) {
      for (std::size_t at = 0; (at = notice.find(folder, at)) != std::string::npos;) {
        notice.erase(at, folder.size());
      }
    }
  }
  return notices;
}

}  // namespace quantscope
