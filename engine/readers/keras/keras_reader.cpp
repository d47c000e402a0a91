#include "engine/io/zip_archive.h"
#include "engine/readers/formats.h"

namespace quantscope {
namespace {

constexpr std::string_view kWeights = "model.weights.h5";
constexpr std::string_view kConfig = "config.json";

}  // namespace

bool probeKeras(const ZipArchive& archive) { return archive.contains(kWeights); }

Contents openKeras(const ZipArchive& archive) {
  std::optional<std::string> config;
  if (archive.contains(kConfig)) config = archive.text(kConfig);
  return readHdf5(archive.member(kWeights), archive.path(), std::move(config));
}

}  // namespace quantscope
