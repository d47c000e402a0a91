#include "engine/report/outcome.h"

#include <set>

#include "engine/analysis/fixed_results.h"
#include "engine/platform/output_file.h"

namespace quantscope {

DeviceInfo deviceOf(const Outcome& outcome) {
  const auto& fixed = outcome.model.fixed;
  return fixed ? fixed->device.value_or(outcome.device) : outcome.device;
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
  paths.insert(paths.end(),
               {model.catalogue().path, model.preparation.imatrix, model.preparation.activations});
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
