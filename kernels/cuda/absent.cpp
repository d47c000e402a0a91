#include "kernels/backend.h"
#include "kernels/products/comparer.h"
#include "kernels/products/multiplier.h"

namespace quantscope {
namespace {

[[noreturn]] void refuse() {
  throw DeviceError("this build has no CUDA back end, as it was made without nvcc");
}

}  // namespace

std::unique_ptr<Backend> makeCudaBackend() { refuse(); }
std::unique_ptr<Comparer> makeCudaComparer() { refuse(); }
std::unique_ptr<Multiplier> makeCudaMultiplier() { refuse(); }

}  // namespace quantscope
