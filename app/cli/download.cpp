#include "app/cli/download.h"

#include <fmt/core.h>

#include "app/cli/console.h"
#include "app/cli/progress_bar.h"
#include "engine/hub/download.h"

namespace quantscope::cli {

void downloadIfAbsent(const std::filesystem::path& model) {
  const std::optional<HubName> name = hub::absentName(model);
  if (!name) return;
  const hub::Download found =
      withProgress("Looking up", [&](Task& task) { return hub::lookUp(*name, task); });
  report(fmt::format("downloading {} to {}: {}", model.string(), hubCacheFolder().string(),
                     found.summary()));
  withProgress("Downloading", [&](Task& task) { hub::download(found, task); });
}

}  // namespace quantscope::cli
