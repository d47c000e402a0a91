#pragma once

#include <cublas_v2.h>

#include <memory>
#include <string>

#include "kernels/platform/shared_library.h"

namespace quantscope::cuda {

// The header overloads the first, and has the second only from CUDA 12.5 on.
using Gemm = cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int,
                            const void*, const void*, cudaDataType, int, const void*, cudaDataType,
                            int, const void*, void*, cudaDataType, int, cublasComputeType_t,
                            cublasGemmAlgo_t);
using GemmInGroups = cublasStatus_t(cublasHandle_t, const cublasOperation_t*,
                                    const cublasOperation_t*, const int*, const int*, const int*,
                                    const void*, const void* const*, cudaDataType, const int*,
                                    const void* const*, cudaDataType, const int*, const void*,
                                    void* const*, cudaDataType, const int*, int, const int*,
                                    cublasComputeType_t);
#if CUBLAS_VERSION >= 120500
static_assert(std::is_same_v<GemmInGroups, decltype(cublasGemmGroupedBatchedEx)>);
#endif

/// cuBLAS, loaded on first use, with a handle for one stream.
struct Cublas {
  explicit Cublas(cudaStream_t stream) {
    cublasHandle_t made = nullptr;
    check(create(&made));
    handle.reset(made);
    check(setStream(made, stream));
    check(setMathMode(made, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION));
  }

  std::string file = "libcublas.so." + std::to_string(CUBLAS_VER_MAJOR);
  SharedLibrary library{{file, QUANTSCOPE_CUDA_LIBRARIES "/" + file},
                        "matrix products on the GPU need cuBLAS, which cannot be loaded"};
  decltype(&cublasCreate) create = library.require<decltype(cublasCreate)>("cublasCreate_v2");
  decltype(&cublasDestroy) destroy = library.require<decltype(cublasDestroy)>("cublasDestroy_v2");
  decltype(&cublasSetStream) setStream =
      library.require<decltype(cublasSetStream)>("cublasSetStream_v2");
  decltype(&cublasSetMathMode) setMathMode =
      library.require<decltype(cublasSetMathMode)>("cublasSetMathMode");
  decltype(&cublasGetStatusString) describe =
      library.require<decltype(cublasGetStatusString)>("cublasGetStatusString");
  Gemm* gemm = library.require<Gemm>("cublasGemmEx");
  GemmInGroups* groupedGemm = library.find<GemmInGroups>("cublasGemmGroupedBatchedEx");
  std::unique_ptr<cublasContext, decltype(&cublasDestroy)> handle{nullptr, destroy};

  void check(cublasStatus_t status) const {
    if (status != CUBLAS_STATUS_SUCCESS) {
      throw DeviceError(std::string("cuBLAS reports: ") + describe(status));
    }
  }
};

}  // namespace quantscope::cuda
