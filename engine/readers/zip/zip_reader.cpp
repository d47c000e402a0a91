#include <fmt/core.h>

#include <array>

#include "engine/errors.h"
#include "engine/io/zip_archive.h"
#include "engine/readers/formats.h"
#include "engine/text.h"

namespace quantscope {
namespace {

struct ZipFormat {
  bool (*probe)(const ZipArchive& archive);
  Contents (*open)(const ZipArchive& archive);
};

/// The first that knows the members opens the file.
constexpr std::array kZipFormats{
    ZipFormat{probeTorchArchive, openTorchArchive},
    ZipFormat{probeKeras, openKeras},
    ZipFormat{probeUniq, openUniq},
    ZipFormat{probeNpz, openNpz},
};

}  // namespace

bool probeZip(std::string_view head) {
  return head.starts_with("PK\x03\x04") || head.starts_with("PK\x05\x06");
}

Contents openZip(const std::shared_ptr<const InputFile>& file) {
  const ZipArchive archive(file);
  for (const ZipFormat& format : kZipFormats) {
    if (format.probe(archive)) return format.open(archive);
  }
  if (archive.names().empty()) throw FileError(file->path(), "is an empty zip archive");
  throw FileError(file->path(),
                  fmt::format("is a zip archive of files such as {}, not a model; unpack it and "
                              "open the weights within",
                              inQuotes(archive.names().front())));
}

}  // namespace quantscope
