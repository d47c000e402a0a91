#include "engine/hub/download.h"

#include <fmt/core.h>

#include <set>

#include "engine/hub/client.h"
#include "engine/hub/needed_files.h"
#include "engine/hub/repository_cache.h"
#include "engine/readers/open_weights.h"
#include "engine/text.h"

namespace quantscope::hub {
namespace {

std::string urlPathOf(const Download& download, const std::string& file) {
  return fmt::format("/{}/resolve/{}/{}", download.name.repository, download.listing.commit,
                     urlEncoded(file));
}

std::int64_t bytesToFetch(const Download& download) {
  const RepositoryCache cache(download.name.repository);
  std::set<std::string> counted;
  std::int64_t bytes = 0;
  for (const auto& [file, blob] : download.files) {
    if (counted.insert(blob.hash).second) bytes += cache.missingBytes(blob);
  }
  return bytes;
}

void requireRoom(const std::string& repository, std::int64_t bytes) {
  std::error_code error;
  std::filesystem::path folder = absolute(cacheFolderOf(repository), error);
  while (folder.has_relative_path() && !exists(folder, error)) folder = folder.parent_path();
  const std::uintmax_t room = space(folder, error).available;
  if (error || room >= static_cast<std::uintmax_t>(bytes)) return;
  throw FileError(
      repository,
      fmt::format("needs {}, but only {} are free in {}; make room, or set HF_HUB_CACHE",
                  formatBytes(bytes), formatBytes(static_cast<std::int64_t>(room)),
                  hubCacheFolder().string()));
}

}  // namespace

std::string Download::summary() const {
  std::int64_t bytes = 0;
  for (const auto& [file, blob] : files) bytes += blob.size;
  std::string text = formatCount(std::ssize(files), "file") + ", " + formatBytes(bytes);
  if (missingBytes < bytes) {
    text += fmt::format(", of which {} remain to be fetched", formatBytes(missingBytes));
  }
  return text;
}

std::optional<HubName> absentName(const std::filesystem::path& path) {
  std::optional<HubName> name = hubNameOf(path);
  try {
    if (name) findModel(path);  // Only this tells whether all of its shards are there.
  } catch (const FileError&) {
    return name;
  }
  return std::nullopt;
}

Download lookUp(const HubName& name, Task& task) {
  const std::string& repository = name.repository;
  // The first of these stands for the slash in the cache, and the Hub allows neither.
  if (repository.find("--") != std::string::npos || repository.find("..") != std::string::npos) {
    throw FileError(repository, "is not the name of a model, which has no '--' or '..'");
  }
  const Access access = accessFor(repository);
  const auto ask = [&](const std::string& question) {
    const std::string path = fmt::format("/api/models/{}/{}", repository, question);
    return fetchText(access, path, repository, kListingBytes, task);
  };
  Download found;
  found.name = name;
  found.listing =
      parseListing(ask("revision/main?blobs=true"), repository, [&](const std::string& commit) {
        return ask(fmt::format("tree/{}?recursive=true", commit));
      });
  found.files = neededFiles(name, found.listing.files, [&](const std::string& file) {
    return fetchText(access, urlPathOf(found, file), repository + "/" + file, kListingBytes, task);
  });
  found.missingBytes = bytesToFetch(found);
  requireRoom(repository, found.missingBytes);
  return found;
}

void download(const Download& agreed, Task& task) {
  const std::string& repository = agreed.name.repository;
  const Access access = accessFor(repository);
  const std::int64_t bytes = bytesToFetch(agreed);
  requireRoom(repository, bytes);
  task.expect(bytes);

  const RepositoryCache cache(repository);
  for (const auto& [file, blob] : agreed.files) {
    const std::string path = urlPathOf(agreed, file);
    const std::string subject = fmt::format("{}/{}", repository, printable(file));
    cache.store(
        blob, subject,
        [&](const Receiver& receiver) { fetch(access, path, subject, receiver, task); }, task);
  }
  cache.publish(agreed.listing, agreed.files);
}

}  // namespace quantscope::hub
