#include "engine/calibration/tensor_file.h"

#include "engine/errors.h"
#include "engine/readers/reader.h"
#include "engine/text.h"

namespace quantscope {

std::shared_ptr<const Model> openTensorFile(const std::filesystem::path& path,
                                            const std::string& versionKey) {
  Contents contents = readWeightFile(path);
  if (const auto version = contents.metadata.find(versionKey);
      version != contents.metadata.end() && version->second != "1") {
    throw FileError(path, "is of version " + inQuotes(version->second) +
                              ", and this program reads version 1; use a newer Quantscope");
  }
  return makeModel({.path = path}, std::move(contents));
}

}  // namespace quantscope
