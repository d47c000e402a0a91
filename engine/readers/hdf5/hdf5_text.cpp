#include "engine/readers/hdf5/hdf5_text.h"

#include <memory>
#include <utility>
#include <vector>

#include "engine/io/limits.h"

namespace quantscope {
namespace {

using LibraryText = std::unique_ptr<char, decltype(&H5free_memory)>;

}  // namespace

std::optional<std::string> textAttribute(const Hdf5Session& session, hid_t object,
                                         const char* name) {
  if (session.check(H5Aexists(object, name)) == 0) return std::nullopt;
  const Hdf5Handle attribute = session.own(H5Aopen(object, name, H5P_DEFAULT));
  const Hdf5Handle type = session.own(H5Aget_type(attribute));
  const Hdf5Handle space = session.own(H5Aget_space(attribute));
  if (H5Tget_class(type) != H5T_STRING || H5Sget_simple_extent_npoints(space) != 1 ||
      std::cmp_greater(H5Tget_size(type), limits::kHeaderBytes)) {
    return std::nullopt;
  }
  if (session.check(H5Tis_variable_str(type)) > 0) {
    char* characters = nullptr;
    session.check(H5Aread(attribute, type, static_cast<void*>(&characters)));
    const LibraryText owner(characters, H5free_memory);
    return characters != nullptr ? characters : "";
  }
  std::string text(H5Tget_size(type), '\0');
  session.check(H5Aread(attribute, type, text.data()));
  return text.substr(0, text.find('\0'));
}

std::optional<std::string> variableStrings(const Hdf5Session& session, hid_t dataset) {
  const Hdf5Handle type = session.own(H5Dget_type(dataset));
  const Hdf5Handle space = session.own(H5Dget_space(dataset));
  const hssize_t count = session.check(H5Sget_simple_extent_npoints(space));
  if (count > limits::kTensors) return std::nullopt;
  std::vector<char*> strings(static_cast<std::size_t>(count));
  session.check(
      H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, static_cast<void*>(strings.data())));
  std::string joined;
  for (char* characters : strings) {
    const LibraryText owner(characters, H5free_memory);
    if (characters != nullptr && std::ssize(joined) <= limits::kHeaderBytes) joined += characters;
    joined += '\0';
  }
  if (std::ssize(joined) > limits::kHeaderBytes) return std::nullopt;
  return joined;
}

}  // namespace quantscope
