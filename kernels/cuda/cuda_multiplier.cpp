#include <algorithm>

#include "kernels/cuda/cublas.h"
#include "kernels/cuda/memory.h"
#include "kernels/cuda/services.h"

namespace quantscope::cuda {
namespace {

/// A product in cuBLAS's column-major terms, in which it is cᵀ = bᵀ · aᵀ.
struct Call {
  explicit Call(const Product& product)
      : left(product.b),
        right(product.a),
        result(product.c),
        leftOperation(product.transposeB ? CUBLAS_OP_T : CUBLAS_OP_N),
        m(static_cast<int>(product.columns)),
        n(static_cast<int>(product.rows)),
        k(static_cast<int>(product.depth)),
        leftStride(product.transposeB ? k : m) {}

  /// The grouped kernel loads 16 bytes at a time, and a product that fills the GPU by itself is
  /// faster in an ordinary one.
  bool suitsGroup() const {
    constexpr double kMostMultiplications = 4e9;
    const auto isAligned = [](const void* matrix, int stride) {
      return reinterpret_cast<std::uintptr_t>(matrix) % 16 == 0 && stride % 8 == 0;
    };
    return isAligned(left, leftStride) && isAligned(right, k) && isAligned(result, m) &&
           static_cast<double>(m) * n * k <= kMostMultiplications;
  }

  const void* left;
  const void* right;
  void* result;
  cublasOperation_t leftOperation;
  int m;
  int n;
  int k;
  int leftStride;
};

template <typename Value>
std::vector<Value> gather(std::span<const Call> calls, Value Call::* member) {
  std::vector<Value> values;
  values.reserve(calls.size());
  for (const Call& call : calls) values.push_back(call.*member);
  return values;
}

FloatType operandType() {
  int major = 0;
  check(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0));
  return major >= 8 ? FloatType::BF16 : FloatType::F32;
}

class CudaMultiplier final : public Multiplier {
 public:
  FloatType type() const override { return type_; }

  void multiply(std::span<const Product> products) override {
    std::vector<Call> calls = callsFor(products);
    const auto single = std::stable_partition(calls.begin(), calls.end(),
                                              [](const Call& call) { return call.suitsGroup(); });
    const bool grouped = single - calls.begin() > 1 && launchTogether({calls.begin(), single});
    launchEach({grouped ? single : calls.begin(), calls.end()});
    check(cudaStreamSynchronize(stream_.get()));
  }

 private:
  cudaDataType dataType() const { return type_ == FloatType::BF16 ? CUDA_R_16BF : CUDA_R_32F; }

  /// Settles the products that have nothing to multiply.
  std::vector<Call> callsFor(std::span<const Product> products) const {
    std::vector<Call> calls;
    for (const Product& product : products) {
      const auto bytes = static_cast<std::size_t>(product.rows * product.columns * bytesOf(type_));
      if (bytes == 0) continue;
      if (product.depth == 0) {
        check(cudaMemsetAsync(product.c, 0, bytes, stream_.get()));
      } else {
        calls.emplace_back(product);
      }
    }
    return calls;
  }

  void launchEach(std::span<const Call> calls) const {
    const float one = 1;
    const float zero = 0;
    for (const Call& call : calls) {
      cublas_.check(cublas_.gemm(cublas_.handle.get(), call.leftOperation, CUBLAS_OP_N, call.m,
                                 call.n, call.k, &one, call.left, dataType(), call.leftStride,
                                 call.right, dataType(), call.k, &zero, call.result, dataType(),
                                 call.m, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
    }
  }

  /// False where this cuBLAS has no grouped kernel for them.
  bool launchTogether(std::span<const Call> calls) {
    if (cublas_.groupedGemm == nullptr) return false;
    // The matrices' addresses are read on the device, and all else on the host.
    const std::size_t count = calls.size();
    void** addresses = hostAddresses_.hold<void*>(3 * count);
    void** sent = deviceAddresses_.hold<void*>(3 * count);
    for (std::size_t i = 0; i < count; ++i) {
      addresses[i] = const_cast<void*>(calls[i].left);
      addresses[count + i] = const_cast<void*>(calls[i].right);
      addresses[2 * count + i] = calls[i].result;
    }
    check(cudaMemcpyAsync(static_cast<void*>(sent), static_cast<void*>(addresses),
                          3 * count * sizeof(void*), cudaMemcpyHostToDevice, stream_.get()));

    const std::vector<int> m = gather(calls, &Call::m);
    const cublasStatus_t status = cublas_.groupedGemm(
        cublas_.handle.get(), gather(calls, &Call::leftOperation).data(),
        std::vector(count, CUBLAS_OP_N).data(), m.data(), gather(calls, &Call::n).data(),
        gather(calls, &Call::k).data(), std::vector(count, 1.0F).data(), sent, dataType(),
        gather(calls, &Call::leftStride).data(), sent + count, dataType(),
        gather(calls, &Call::k).data(), std::vector(count, 0.0F).data(), sent + 2 * count,
        dataType(), m.data(), static_cast<int>(count), std::vector(count, 1).data(),
        CUBLAS_COMPUTE_32F);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED) return false;
    cublas_.check(status);
    return true;
  }

  FloatType type_ = operandType();
  Stream stream_ = makeStream();
  Cublas cublas_{stream_.get()};
  Scratch hostAddresses_{allocatePinned};
  Scratch deviceAddresses_{allocateOnDevice};
};

}  // namespace

std::unique_ptr<Multiplier> makeCudaMultiplier() { return std::make_unique<CudaMultiplier>(); }

}  // namespace quantscope::cuda
