#include "engine/report/outcome.h"

#include <set>

#include "engine/analysis/fixed_results.h"
#include "engine/io/output_file.h"
#include "engine/targets/folder/companions.h"

namespace quantscope {

DeviceInfo deviceOf(const Outcome& outcome) {
  const auto& fixed = outcome.model.catalogue().fixed;
  return fixed ? fixed->device.value_or(outcome.device) : outcome.device;
}

std::vector<std::filesystem::path> inputsOf(const Model& model) {
  const Catalogue& catalogue = model.catalogue();
  std::vector<std::filesystem::path> inputs = catalogue.files;
  std::set<std::filesystem::path> folders;
  for (const std::filesystem::path& file : catalogue.files)
    folders.insert(file.parent_path() / ".");
  for (const std::filesystem::path& folder : folders) {
    std::error_code unreadable;
    for (const auto& entry : std::filesystem::directory_iterator(folder, unreadable)) {
      if (isCompanionName(entry.path().filename())) inputs.push_back(entry.path());
    }
  }
  inputs.push_back(catalogue.preparation.imatrix);
  inputs.push_back(catalogue.preparation.activations);
  std::erase(inputs, std::filesystem::path());
  return inputs;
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

}  // namespace quantscope
