#include "engine/targets/keras/keras_file.h"

#include <algorithm>

#include "engine/io/zip_archive.h"
#include "engine/readers/formats.h"
#include "engine/readers/hdf5/hdf5_file.h"
#include "engine/readers/hdf5/hdf5_text.h"

namespace quantscope {

KerasFile openKerasFile(const Catalogue& model) {
  const auto input = std::make_shared<const InputFile>(model.files.front());
  if (!probeZip(input->peek(0, 4))) return {.hdf5 = {input, 0, input->size()}};

  const ZipArchive archive(input);
  KerasFile file{.hdf5 = archive.member(kKerasWeightsMember)};
  for (const std::string& name : archive.names()) {
    file.members.push_back({name, archive.member(name)});
  }
  return file;
}

std::optional<std::string> kerasConfigOf(const KerasFile& file, const std::filesystem::path& path) {
  const auto config = std::ranges::find(file.members, "config.json", &KerasFile::Member::name);
  if (config != file.members.end()) return config->bytes.text();
  Hdf5File hdf5(file.hdf5, path);
  return hdf5.use([&](const Hdf5Session& session) {
    return textAttribute(session, hdf5.root(), "model_config");
  });
}

}  // namespace quantscope
