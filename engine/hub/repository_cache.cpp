#include "engine/hub/repository_cache.h"

#include <chrono>
#include <fstream>
#include <thread>

#include "engine/hub/blob_hash.h"
#include "engine/io/input_file.h"
#include "engine/platform/output_file.h"
#include "engine/readers/hub_cache.h"
#include "engine/text.h"

namespace quantscope::hub {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t kRereadBytes = 1 << 20;

void requireWritten(const fs::path& path, std::error_code error) {
  if (error) throw FileError(path, "cannot be written: " + error.message());
}

void requireWritten(const fs::path& path, const std::ostream& stream) {
  if (!stream) throw FileError(path, "cannot be written: " + systemMessage());
}

void makeFolderFor(const fs::path& file) {
  std::error_code error;
  create_directories(file.parent_path(), error);
  requireWritten(file.parent_path(), error);
}

std::ofstream openToAppend(const fs::path& file) {
  makeFolderFor(file);
  std::ofstream stream(file, std::ios::binary | std::ios::app);
  requireWritten(file, stream);
  return stream;
}

/// Waits while another download, ours or huggingface_hub's, has the same blob in hand.
Descriptor waitForLock(const fs::path& file, Task& task) {
  while (true) {
    openToAppend(file);
    Descriptor lock = openForReading(file);
    // Where the file system has no locks, the hash still finds out a clash.
    if (!lock || tryLock(lock) || errno != EWOULDBLOCK) return lock;
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    task.advance(0);
  }
}

void linkTo(const fs::path& blob, const fs::path& link) {
  std::error_code error;
  if (exists(link, error)) return;
  makeFolderFor(link);
  remove(link, error);  // Its blob may have been deleted.
  create_symlink(blob.lexically_relative(link.parent_path()), link, error);
  if (error != std::errc::file_exists) requireWritten(link, error);
}

}  // namespace

RepositoryCache::RepositoryCache(const std::string& repository)
    : folder_(cacheFolderOf(repository).lexically_normal()) {}

bool RepositoryCache::holds(const Blob& blob) const {
  const std::optional<FileStatus> status = statusOf(pathOf(blob));
  return status && status->size == blob.size;
}

std::int64_t RepositoryCache::missingBytes(const Blob& blob) const {
  if (holds(blob)) return 0;
  const std::int64_t begun = statusOf(partOf(blob)).value_or(FileStatus()).size;
  return begun <= blob.size ? blob.size - begun : blob.size;
}

void RepositoryCache::store(const Blob& blob, const std::string& subject, const Source& source,
                            Task& task) const {
  if (holds(blob)) return;
  const Descriptor lock = waitForLock(
      folder_.parent_path() / ".locks" / folder_.filename() / (blob.hash + ".lock"), task);
  if (holds(blob)) return;

  const auto complete = [&] { return completePart(blob, subject, source, task); };
  const bool resumes = missingBytes(blob) < blob.size;
  std::error_code error;
  if (!resumes || !complete()) {
    if (resumes) task.expect(blob.size);  // What was there may be at fault, so it starts afresh.
    remove(partOf(blob), error);
    if (!complete()) {
      remove(partOf(blob), error);
      throw FileError(subject, "does not have the hash that the Hub lists, and was discarded");
    }
  }
  rename(partOf(blob), pathOf(blob), error);
  requireWritten(pathOf(blob), error);
}

bool RepositoryCache::completePart(const Blob& blob, const std::string& subject,
                                   const Source& source, Task& task) const {
  const fs::path part = partOf(blob);
  std::ofstream stream = openToAppend(part);
  BlobHash hash(blob);
  const InputFile begun(part);
  for (std::int64_t at = 0; at < begun.size(); at += kRereadBytes) {
    hash.add(begun.peek(at, kRereadBytes));
    task.advance(0);
  }

  std::int64_t size = begun.size();
  const auto take = [&](std::string_view bytes) {
    if (std::ssize(bytes) > blob.size - size) {
      throw FileError(subject, "is longer than the Hub lists it, at " + formatBytes(blob.size));
    }
    requireWritten(part, stream << bytes);
    hash.add(bytes);
    size += std::ssize(bytes);
    task.advance(std::ssize(bytes));
  };
  if (size < blob.size) source({[&] { return size; }, take, blob.size});
  stream.close();
  requireWritten(part, stream);
  return hash.matches() && statusOf(part).value_or(FileStatus()).size == blob.size;
}

void RepositoryCache::publish(const Listing& listing, const Files& stored) const {
  const std::optional<fs::path> before = mainSnapshotOf(folder_);
  for (const auto& [name, blob] : listing.files) {
    // What was fetched for an earlier revision, and has not changed, keeps opening by name.
    const bool stays = before && statusOf(*before / name) && holds(blob);
    if (stays || stored.contains(name)) {
      linkTo(pathOf(blob), folder_ / "snapshots" / listing.commit / name);
    }
  }
  const fs::path branch = folder_ / "refs/main";
  makeFolderFor(branch);
  OutputFile file(branch, /*replace=*/true, {});
  file.reserve(std::ssize(listing.commit));
  file.write(0, as_bytes(std::span(listing.commit)));
  file.commit();
}

}  // namespace quantscope::hub
