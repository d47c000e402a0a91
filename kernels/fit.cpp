#include "kernels/fit.h"

namespace quantscope {

Fit fitTensor(Backend& /*backend*/, const Scheme& scheme, Matrix matrix, const Profile& profile,
              const ChunkReader& /*read*/) {
  return {scheme, matrix, profile.minimum, profile.maximum};
}

}  // namespace quantscope
