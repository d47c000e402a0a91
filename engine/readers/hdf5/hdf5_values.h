#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "engine/io/byte_source.h"
#include "engine/readers/hdf5/hdf5_file.h"

namespace quantscope {

/// The elements of a dataset that only the library can find, in their stored type.
class Hdf5Values : public ByteSource {
 public:
  struct Dataset {
    std::string path;
    std::vector<std::int64_t> shape;
    std::int64_t elementBytes = 1;
    std::int64_t cacheBytes = 0;
  };

  Hdf5Values(std::shared_ptr<Hdf5File> file, Dataset dataset);

  void read(std::int64_t offset, std::span<std::byte> out) const override;

 private:
  void readElements(const Hdf5Session& session, std::int64_t first, std::int64_t count,
                    std::byte* out) const;

  std::shared_ptr<Hdf5File> file_;
  Dataset dataset_;
};

}  // namespace quantscope
