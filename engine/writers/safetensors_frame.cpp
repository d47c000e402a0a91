#include "engine/writers/safetensors_frame.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>

#include "engine/errors.h"
#include "engine/io/json_file.h"
#include "engine/model/safetensors_types.h"
#include "engine/text.h"
#include "kernels/range.h"

namespace quantscope {

Frame frameSafetensors(std::span<const ArraySpec> arrays,
                       const std::map<std::string, std::string>& metadata,
                       const std::filesystem::path& file) {
  std::vector<const SafetensorsType*> types;
  types.reserve(arrays.size());
  for (const ArraySpec& array : arrays) types.push_back(safetensorsTypeNamed(array.typeName));

  // The format allows no gaps. With the widest types first, every array is aligned without any.
  std::vector<std::size_t> order(arrays.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{},
                           [&](std::size_t i) { return types[i] != nullptr ? types[i]->bits : 8; });

  Frame frame;
  frame.offsets.resize(arrays.size());
  nlohmann::json header = nlohmann::json::object();
  if (!metadata.empty()) header[kSafetensorsMetadataKey] = metadata;
  std::int64_t end = 0;
  for (const std::size_t i : order) {
    const ArraySpec& array = arrays[i];
    if (array.key == kSafetensorsMetadataKey) {
      throw FileError(file, "safetensors cannot hold a tensor named " + inQuotes(array.key));
    }
    nlohmann::json& entry = header[array.key];
    entry["dtype"] = types[i] != nullptr ? types[i]->code : "U8";
    entry["shape"] = types[i] != nullptr ? array.shape : std::vector{array.bytes};
    entry["data_offsets"] = {end, end + array.bytes};
    frame.offsets[i] = end;
    end += array.bytes;
  }

  std::string text = dumpJson(header, file);
  const std::int64_t length = roundUp(std::ssize(text), 8);
  text.resize(static_cast<std::size_t>(length), ' ');
  frame.pieces.push_back({0, std::string(reinterpret_cast<const char*>(&length), sizeof length)});
  frame.pieces.push_back({sizeof length, std::move(text)});

  const std::int64_t dataStart = std::int64_t{sizeof length} + length;
  for (std::int64_t& offset : frame.offsets) offset += dataStart;
  frame.fileBytes = dataStart + end;
  return frame;
}

}  // namespace quantscope
