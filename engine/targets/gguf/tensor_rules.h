#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "engine/analysis/prepared_model.h"
#include "engine/readers/gguf/gguf_types.h"

/// What a GGUF holds, and what llama.cpp takes quantized.
namespace quantscope::gguf {

constexpr const char* kEmbedding = "token_embd.weight";
constexpr const char* kHead = "output.weight";

/// The tensor type that has the scheme's layout, or null.
const GgufType* typeOf(const Scheme& scheme);

/// Whether llama-quantize refuses to write it without an importance matrix.
bool leansOnImportance(const Scheme& scheme);

/// What the file calls a tensor of a prepared model.
const std::string& storedName(const TensorInfo& tensor);

/// Whether the tensor of this GGUF name feeds an operation that takes only floating point, or is
/// too small and sensitive to be worth quantizing.
bool staysFloating(std::string_view name, std::string_view architecture);

/// Why llama-quantize would leave a tensor of a prepared model alone, or nothing.
std::string_view reasonToLeaveAlone(const TensorInfo& tensor, std::string_view architecture);

/// The general.architecture of a model that was opened from a GGUF, or nothing.
std::string architectureOf(const Catalogue& model);

/// The tensor that gives the logits. Preparing may have left out a head that is tied.
std::optional<std::size_t> headOf(const PreparedModel& model);

}  // namespace quantscope::gguf
