#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "engine/hub/client.h"
#include "engine/hub/listing.h"

namespace quantscope::hub {

/// One repository's folder in the cache, laid out as by huggingface_hub: each content once in
/// blobs/, links to those in snapshots/COMMIT/, and the commit of the main branch in refs/main.
class RepositoryCache {
 public:
  using Source = std::function<void(const Receiver&)>;

  explicit RepositoryCache(const std::string& repository);

  bool holds(const Blob& blob) const;

  /// What a download that has ended early leaves to be fetched.
  std::int64_t missingBytes(const Blob& blob) const;

  /// Fetches the rest of a blob, which gets its name only if its hash is right. It counts the bytes
  /// that come. Throws Cancelled, or a FileError that names `subject` or a file of the cache.
  void store(const Blob& blob, const std::string& subject, const Source& source, Task& task) const;

  /// Links the `stored` files into the listing's snapshot, and makes that the main one.
  void publish(const Listing& listing, const Files& stored) const;

 private:
  std::filesystem::path pathOf(const Blob& blob) const { return folder_ / "blobs" / blob.hash; }
  std::filesystem::path partOf(const Blob& blob) const { return pathOf(blob) += ".incomplete"; }

  /// Whether the part is whole and right afterwards.
  bool completePart(const Blob& blob, const std::string& subject, const Source& source,
                    Task& task) const;

  std::filesystem::path folder_;
};

}  // namespace quantscope::hub
