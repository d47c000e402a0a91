#pragma once

#include "engine/io/input_file.h"
#include "engine/model/contents.h"

namespace quantscope {

/// llama.cpp multiplies the output of a tensor NAME.weight by the tensor NAME.scale, which has one
/// number, or one for each expert. This makes the weights read as that product. Such scales come
/// with NVFP4, and stay when the file is quantized anew.
void applyTensorScales(Contents& contents);

/// openGguf without that.
Contents openGgufAsStored(const std::shared_ptr<const InputFile>& file);

/// Whether applyTensorScales has changed this tensor of a GGUF.
bool isScaledByAnother(const TensorInfo& tensor);

}  // namespace quantscope
