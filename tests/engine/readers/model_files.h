#pragma once

// Helpers for the tests of reading and writing model files.

#include <gmock/gmock.h>

#include <cstdint>
#include <filesystem>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "engine/analysis/prepared_model.h"
#include "engine/errors.h"
#include "engine/session/open_model.h"
#include "tests/support/files.h"

namespace quantscope::test {

/// The message of the FileError that `action` throws.
template <typename Action>
std::string fileErrorOf(const Action& action) {
  try {
    action();
  } catch (const FileError& error) {
    return error.what();
  }
  return "(no error)";
}

inline std::string openingError(const std::filesystem::path& path) {
  return fileErrorOf([&] { openModel(path); });
}

inline std::string safetensorsBytes(const std::string& header, const std::string& data = "") {
  const std::uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + data;
}

template <typename Element = std::uint8_t>
std::vector<Element> readWhole(const PreparedModel& model, const std::string& name) {
  const std::size_t tensor = model.find(name).value();
  std::vector<Element> values(model.tensors()[tensor].readableBytes() / sizeof(Element));
  model.read(tensor, 0, std::as_writable_bytes(std::span(values)));
  return values;
}

inline std::set<std::string> filesIn(const TemporaryFolder& folder) {
  std::set<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(folder.path())) {
    names.insert(entry.path().filename());
  }
  return names;
}

}  // namespace quantscope::test
