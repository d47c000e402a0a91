#include "engine/io/hdf5_session.h"

#include <fmt/core.h>

#include <cstdint>
#include <string>

#include <new>
#include "engine/errors.h"
#include "kernels/platform/resources.h"

namespace quantscope {
namespace {

std::recursive_mutex& libraryMutex() {
  static std::recursive_mutex mutex;
  return mutex;
}

struct Cause {
  std::string description;
  bool truncated = false;
  bool lacksRoom = false;
};

herr_t noteCause(unsigned depth, const H5E_error2_t* error, void* data) {
  Cause& cause = *static_cast<Cause*>(data);
  if (depth == 0 && error->desc != nullptr) cause.description = error->desc;
  if (error->min_num == H5E_TRUNCATED) cause.truncated = true;
  if (error->min_num == H5E_NOSPACE || error->min_num == H5E_CANTALLOC) cause.lacksRoom = true;
  return 0;
}

hid_t predefinedType(DataType type) {
  using enum DataType;
  if (type == F64) return H5T_IEEE_F64LE;
  if (type == F32) return H5T_IEEE_F32LE;
  const bool isSigned = type == I64 || type == I32 || type == I16 || type == I8;
  switch (bytesOf(type)) {
    case 8:
      return isSigned ? H5T_STD_I64LE : H5T_STD_U64LE;
    case 4:
      return isSigned ? H5T_STD_I32LE : H5T_STD_U32LE;
    case 2:
      return isSigned ? H5T_STD_I16LE : H5T_STD_U16LE;
    default:
      return isSigned ? H5T_STD_I8LE : H5T_STD_U8LE;
  }
}

}  // namespace

Hdf5Session::Hdf5Session(std::filesystem::path file, const char* failure)
    : lock_(libraryMutex()), file_(std::move(file)), failure_(failure) {
  // The library's clean-up at exit would not take our lock, and no file of ours depends on it.
  H5dont_atexit();
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
}

void Hdf5Session::fail() const {
  Cause cause;
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, noteCause, &cause);
  // Without a cap, only a damaged size makes the library ask for more than there is.
  if (isMemoryShort() || (cause.lacksRoom && memoryCap())) throw std::bad_alloc();
  if (cause.truncated) throw FileError(file_, "is truncated; download or copy it again");
  throw FileError(file_, fmt::format("{} (HDF5: {})", failure_, cause.description));
}

Hdf5Handle Hdf5Session::makeType(DataType type) const {
  if (type == DataType::F16) {
    Hdf5Handle half = own(H5Tcopy(H5T_IEEE_F32LE));
    check(H5Tset_fields(half, 15, 10, 5, 0, 10));
    check(H5Tset_size(half, 2));
    check(H5Tset_ebias(half, 15));
    return half;
  }
  if (type == DataType::Bool) {
    Hdf5Handle boolean = own(H5Tenum_create(H5T_STD_I8LE));
    for (const std::int8_t value : {std::int8_t{0}, std::int8_t{1}}) {
      check(H5Tenum_insert(boolean, value != 0 ? "TRUE" : "FALSE", &value));
    }
    return boolean;
  }
  return own(H5Tcopy(predefinedType(type)));
}

hid_t Hdf5Session::typeFor(DataType type) {
  auto found = types_.find(type);
  if (found == types_.end()) found = types_.emplace(type, makeType(type)).first;
  return found->second;
}

DataType Hdf5Session::dataTypeOf(hid_t type) {
  using enum DataType;
  for (const DataType candidate : {U8, F16, U16, F32, U32, F64, U64, I8, I16, I32, I64, Bool}) {
    if (check(H5Tequal(type, typeFor(candidate))) > 0) return candidate;
  }
  return Other;
}

}  // namespace quantscope
