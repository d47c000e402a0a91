#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "kernels/backend.h"

namespace quantscope {

class PreparedModel;
class Task;
struct TensorResult;

/// Where a result's packed bytes come from. Views and exporters read them through nothing else.
/// Any thread may read. Reads throw FileError, DeviceError or Cancelled.
class PackedSource {
 public:
  /// What a source may need besides itself. It holds no model, so that results can outlive theirs.
  struct Access {
    const PreparedModel& model;
    const TensorResult& result;
    const Layout& layout;
    Backend& backend;
    Task& task;
  };

  virtual ~PackedSource() = default;

  virtual void readPlane(const Access& access, int plane, std::int64_t offset,
                         std::span<std::byte> out) const = 0;

  /// Fills `planes`, in host memory, as a QuantizeJob does. `weights` gives those of the chunk.
  virtual void readChunk(const Access& access, const Chunk& chunk,
                         const std::function<Weights()>& weights,
                         std::span<std::byte* const> planes) const;
};

/// Encodes the weights again, from the result's Fit. Every back end gives the same bytes.
std::shared_ptr<const PackedSource> recomputedBytes();

/// Reads what the model's file holds. For the third kind of source, see packed_store.h.
std::shared_ptr<const PackedSource> bytesInFile();

}  // namespace quantscope
