#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "engine/hub/listing.h"

struct evp_md_ctx_st;

namespace quantscope::hub {

/// Checks bytes against the hash of a blob, as they come.
class BlobHash {
 public:
  explicit BlobHash(const Blob& blob);

  void add(std::string_view bytes);

  /// Call it once, after the last byte.
  bool matches();

 private:
  std::string expected_;
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

}  // namespace quantscope::hub
