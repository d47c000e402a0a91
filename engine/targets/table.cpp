#include "engine/targets/rows.h"

namespace quantscope {

std::span<const Target> targetTable() {
  static const std::vector<Target> table{safetensorsTarget(),
                                         hdf5Target(),
                                         ggufTarget(),
                                         bitsandbytesTarget(),
                                         compressedTensorsTarget(),
                                         gptqTarget(),
                                         awqTarget(),
                                         mlxTarget(),
                                         exl3Target(),
                                         onnxTarget(),
                                         uniqTarget(),
                                         xgboostTarget(),
                                         simulatedTarget()};
  return table;
}

}  // namespace quantscope
