#pragma once

#include <cstdint>
#include <vector>

#include "engine/kv/cache_settings.h"

namespace quantscope {

/// What a layer keeps of past tokens.
enum class AttentionKind {
  None,  ///< Nothing that grows: it is recurrent, convolutional or only feeds forward.
  Full,
  Sliding,
  Chunked,           ///< Looks back to the start of its chunk.
  Indexed,           ///< Keeps all, and a key by which an indexer picks some.
  CompressedSparse,  ///< DeepSeek-V4: a window, and indexed summaries of a few tokens each.
  HeavilyCompressed  ///< DeepSeek-V4: a window, and summaries of many tokens each.
};

/// Of each layer of the decoder. Throws FileError for a kind that is unknown or not stated.
std::vector<AttentionKind> attentionKindsOf(const CacheSettings& settings);

/// How far a sliding layer looks back, or zero.
std::int64_t slidingWindowOf(const CacheSettings& settings, std::int64_t layer = 0);

}  // namespace quantscope
