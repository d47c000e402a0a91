#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "engine/targets/folder/module_patterns.h"
#include "kernels/schemes/scheme.h"

/// The quantization_config of compressed-tensors.
namespace quantscope {

/// How the convention stores one of our schemes.
struct CompressedForm {
  std::string_view scheme;
  std::string_view format;
  std::string_view numbers;
  std::string_view codesKey;  ///< What follows the weight's name.
  DataType codes;
  std::optional<DataType> scales;  ///< Nothing for the model's own type.
};

/// Null for a scheme that it lacks.
const CompressedForm* compressedFormOf(const Scheme& scheme);

/// As JSON. A module of group n has the nth of `schemes`, counted from 1. With `dequantize`,
/// transformers decodes the layers as it loads them, and not when the model first runs.
std::string compressedConfig(const ModelSpec& spec, std::span<const NamedModule> modules,
                             std::span<const Scheme> schemes, bool dequantize);

}  // namespace quantscope
