#pragma once

#include <optional>

#include "engine/kv/cache_error.h"
#include "engine/kv/cache_size.h"

namespace quantscope::cli {

/// What `kv-cache` has to tell.
struct KvOutcome {
  KvType type;
  std::optional<KvShape> shape;
  std::int64_t context = 0;

  std::optional<KvCapture> capture;
  std::optional<KvErrors> errors;  ///< Whenever there is a capture.
  std::optional<ByPart<KvPages>> page;
  std::int64_t pageLayer = 0;
};

void printKvText(const KvOutcome& outcome);
void printKvJson(const KvOutcome& outcome);

}  // namespace quantscope::cli
