#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace quantscope {

/// Empty if the variable is not set.
std::string environment(const char* name);

/// Quantscope's own within the user's cache folder. It need not exist.
std::filesystem::path cacheFolder();

/// A path that leads to this very program, even once another has taken its name.
std::filesystem::path runningProgram();

/// The bytes of the machine's RAM.
std::int64_t physicalMemory();

/// As Python's expanduser, which leaves an unknown user's name as it is.
std::string withHomeExpanded(const std::string& path);

/// As Python's expandvars: $NAME and ${NAME}, which stay as they are if NAME is not set.
std::string withVariablesExpanded(std::string path);

}  // namespace quantscope
