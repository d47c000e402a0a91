#pragma once

#include "kernels/cuda/memory.h"
#include "kernels/feedback/column_order.h"
#include "kernels/feedback/diagonal_blocks.h"

namespace quantscope::cuda {

/// What the sweeps of all families share on a GPU: a stream, one Hessian, its factors, and their
/// products. It mirrors CpuAlgebra, whose comments hold here too.
class Algebra {
 public:
  static constexpr int kSlack = 128;

  struct Coupling {
    float* shares = nullptr;  ///< On the device.
    DiagonalBlocks costs;     ///< On the host.
  };

  /// Throws DeviceError where cuBLAS or cuSOLVER is missing.
  Algebra();
  ~Algebra();

  /// H may lie in the host's memory or the device's.
  bool arrange(const float* hessian, std::int64_t size, Damping damping, std::span<const int> runs);
  float* matrix() const { return feedback_.shares; }

  /// The group is a power of two up to 256.
  bool factor(int group, bool descends);

  cudaStream_t stream() const { return stream_.get(); }
  int size() const { return size_; }
  const ColumnOrder& order() const { return order_; }
  const std::uint32_t* columns() const { return columns_; }  ///< The order's, on the device,
  const float* diagonal() const { return diagonal_; }        ///< and its diagonal.
  const Coupling& feedback() const { return feedback_; }
  const Coupling& descent() const { return descent_; }

  void multiply(const float* errors, const float* shares, Matrix extent, int depth, float kept,
                float* targets) const;

  /// Sums the losses of some rows, in H's own unit.
  Losses total(const Losses* rows, std::size_t count) const;

  template <typename T>
  T* zeros(Scratch& memory, std::size_t count) const {
    T* values = memory.hold<T>(count);
    check(cudaMemsetAsync(values, 0, count * sizeof(T), stream()));
    return values;
  }

  template <typename T>
  const T* send(Scratch& memory, std::span<const T> values) const {
    T* sent = memory.hold<T>(values.size());
    copy(sent, values.data(), values.size_bytes());
    return sent;
  }

  template <typename T>
  std::vector<T> fetch(const T* values, std::size_t count) const {
    std::vector<T> fetched(count);
    copy(fetched.data(), values, count * sizeof(T));
    return fetched;
  }

  // For the sweep at hand, of whichever family.
  Scratch targetMemory{allocateOnDevice};
  Scratch errorMemory{allocateOnDevice};
  Scratch changeMemory{allocateOnDevice};
  Scratch sumMemory{allocateOnDevice};

 private:
  struct Libraries;

  /// It waits for all that went before, and for the copy.
  void copy(void* to, const void* from, std::size_t bytes) const;
  DiagonalBlocks blocksOf(const float* matrix, int group);
  void divide(float* matrix, const DiagonalBlocks& by, bool lower);
  std::size_t matrixFloats() const { return static_cast<std::size_t>(size_) * size_ + kSlack; }

  Stream stream_ = makeStream();
  std::unique_ptr<Libraries> libraries_;
  int size_ = 0;
  ColumnOrder order_;
  const std::uint32_t* columns_ = nullptr;
  const float* diagonal_ = nullptr;
  Coupling feedback_;
  Coupling descent_;
  Scratch columnMemory_{allocateOnDevice};
  Scratch diagonalMemory_{allocateOnDevice};
  Scratch feedbackMemory_{allocateOnDevice};
  Scratch descentMemory_{allocateOnDevice};
  Scratch blockMemory_{allocateOnDevice};
  Scratch failure_{allocateOnDevice};
};

}  // namespace quantscope::cuda
