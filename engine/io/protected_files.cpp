#include "engine/io/protected_files.h"

#include "engine/errors.h"

namespace quantscope {

void requireUnprotected(const std::filesystem::path& path, const ProtectedFiles& inputs) {
  for (const std::filesystem::path& input : inputs.files) {
    if (std::error_code ignored; equivalent(input, path, ignored)) {
      throw FileError(path, "is one of the model's own files; choose another name");
    }
  }
  const std::string reason = inputs.objection ? inputs.objection(path) : "";
  if (!reason.empty()) throw FileError(path, reason);
}

}  // namespace quantscope
