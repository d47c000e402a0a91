#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

/// An absolute path tells its owner's name and folders, and means nothing on another machine. What
/// is made for sharing has only the path's last part, or "org/name" for the Hugging Face cache.
namespace quantscope {

/// A relative path stays as it is.
std::string sharedName(const std::filesystem::path& path);

/// JSON text, changed nowhere but in the strings that are absolute paths. Tokens, labels, prompts
/// and templates stay, however they look. The keys of what changes are added to `keys`.
std::string jsonWithoutAbsolutePaths(std::string_view json,
                                     std::vector<std::string>* keys = nullptr);

/// One value of a file's metadata, which may be JSON itself.
std::string withoutAbsolutePaths(std::string_view key, const std::string& value);
std::map<std::string, std::string> withoutAbsolutePaths(
    std::map<std::string, std::string> metadata);

}  // namespace quantscope
