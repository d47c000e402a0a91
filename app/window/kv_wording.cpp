#include "app/window/kv_wording.h"

#include "widgets/common/wording.h"

namespace quantscope {

QString whyNoKvCache(const Catalogue& opened, QString error) {
  const auto replaceStart = [&](const QString& start, const QString& words) {
    if (error.startsWith(start)) error.replace(0, start.size(), words);
  };
  replaceStart(fromPath(opened.subject()) + ": ", "The model ");
  const std::filesystem::path& file = opened.files.empty() ? opened.path : opened.files.front();
  for (const std::filesystem::path& folder : {opened.path, file.parent_path()}) {
    if (!folder.empty()) replaceStart(fromPath(folder / ""), {});
  }
  replaceStart("config.json: ", "The model's config.json ");
  return error + '.';
}

}  // namespace quantscope
