#pragma once

#include <hdf5.h>

#include <filesystem>
#include <map>
#include <mutex>
#include <utility>

#include "engine/data_type.h"

namespace quantscope {

/// Owns any HDF5 identifier. It must not outlive its session.
class Hdf5Handle {
 public:
  explicit Hdf5Handle(hid_t id) : id_(id) {}
  Hdf5Handle(Hdf5Handle&& other) noexcept : id_(other.release()) {}
  Hdf5Handle& operator=(Hdf5Handle&&) = delete;
  ~Hdf5Handle() {
    if (id_ >= 0) H5Idec_ref(id_);
  }

  operator hid_t() const { return id_; }
  hid_t release() { return std::exchange(id_, H5I_INVALID_HID); }

 private:
  hid_t id_;
};

/// The right to call HDF5, which is not thread-safe: there is one session at a time. It also turns
/// the library's errors into FileErrors, where it would print them.
class Hdf5Session {
 public:
  /// Errors name `file` and start with `failure`, as "is damaged".
  Hdf5Session(std::filesystem::path file, const char* failure);

  /// Passes on the result of a call unless it is negative.
  template <typename Result>
  Result check(Result result) const {
    if (result < 0) fail();
    return result;
  }

  Hdf5Handle own(hid_t id) const { return Hdf5Handle(check(id)); }

  /// Throws the error of the latest call.
  [[noreturn]] void fail() const;

  /// The little-endian type that h5py gives to `type`. What NumPy lacks, such as bfloat16, gets the
  /// unsigned integer of its width.
  hid_t typeFor(DataType type);

  /// The reverse, or Other.
  DataType dataTypeOf(hid_t type);

 private:
  Hdf5Handle makeType(DataType type) const;

  std::scoped_lock<std::recursive_mutex> lock_;
  std::filesystem::path file_;
  const char* failure_;
  std::map<DataType, Hdf5Handle> types_;
};

}  // namespace quantscope
