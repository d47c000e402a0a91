#pragma once

#include <filesystem>
#include <mutex>

#include "engine/platform/file.h"

/// Files and folders that are still being written. They have hidden names, and their writer holds a
/// lock on them, which the system releases however the writer ends.
namespace quantscope {

constexpr const char* kOutputExists =
    "already exists; choose another name, or replace it with --force";

/// A name that nothing in `folder` has.
std::filesystem::path partialNameIn(const std::filesystem::path& folder);

/// Protects an open file or folder from removeStalePartials for as long as it stays open.
void lockPartial(const Descriptor& partial);

/// A disk can take seconds to get a large file's space back, which a stop must not wait for. For
/// such a file this leaves that to another process, if the result is closed after the file.
[[nodiscard]] Descriptor freeElsewhere(const Descriptor& file);

/// Removes a file or a folder, whose space comes back in the same way. Failures are ignored.
void dropPartial(const std::filesystem::path& partial);

/// Removes from `folder` what killed writers have left. Failures are ignored.
void removeStalePartials(const std::filesystem::path& folder);

/// Keeps abandonPartials waiting, for steps that must not be cut in two.
[[nodiscard]] std::unique_lock<std::recursive_mutex> holdPartials();

/// For a program that is about to end without unwinding: removes all that partialNameIn has named.
/// Other threads that come to make or name a partial then wait for ever.
void abandonPartials() noexcept;

/// Makes the names in `folder` outlast a power cut, as far as the file system can.
void syncFolder(const std::filesystem::path& folder);

/// Swaps two files or folders in one step, which not every file system can. Sets `errno`.
bool exchangeNames(const std::filesystem::path& one, const std::filesystem::path& other);

}  // namespace quantscope
