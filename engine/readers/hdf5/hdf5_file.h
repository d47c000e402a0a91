#pragma once

#include <cstdint>
#include <exception>
#include <filesystem>
#include <list>
#include <optional>
#include <string>
#include <utility>

#include "engine/errors.h"
#include "engine/io/byte_source.h"
#include "engine/io/hdf5_session.h"

namespace quantscope {

/// An HDF5 file that is open for reading. Any thread may use it; they take turns.
class Hdf5File {
 public:
  struct Source {
    Extent bytes;
    std::exception_ptr failure;  ///< Why a read failed, which the library cannot pass on.
  };

  /// `path` is for messages. Throws FileError.
  Hdf5File(Extent bytes, std::filesystem::path path);
  ~Hdf5File();
  Hdf5File(const Hdf5File&) = delete;
  Hdf5File& operator=(const Hdf5File&) = delete;

  const std::filesystem::path& path() const { return path_; }
  const Extent& bytes() const { return source_.bytes; }

  /// Gives `action(session)`. Only there may the two members below be called.
  template <typename Action>
  auto use(const Action& action) {
    Hdf5Session session(path_, "is damaged");
    try {
      return action(session);
    } catch (const FileError&) {
      if (source_.failure) std::rethrow_exception(std::exchange(source_.failure, nullptr));
      throw;
    }
  }

  hid_t root() const { return *root_; }

  /// A dataset that caches up to `cacheBytes` of decompressed chunks. The latest few stay open, so
  /// that reading piece by piece decompresses each chunk once.
  hid_t dataset(const Hdf5Session& session, const std::string& path, std::int64_t cacheBytes);

 private:
  struct OpenDataset {
    std::string path;
    std::int64_t cacheBytes;
    Hdf5Handle handle;
  };

  std::filesystem::path path_;
  Source source_;
  std::optional<Hdf5Handle> root_;
  std::list<OpenDataset> recent_;
};

}  // namespace quantscope
