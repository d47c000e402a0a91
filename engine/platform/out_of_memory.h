#pragma once

#include <exception>
#include <string>

namespace quantscope {

/// Under a cap, a thread that cannot be started counts too.
bool isOutOfMemory(const std::exception& error);

/// As "; ulimit -v caps the memory at 512 MiB". Empty without a cap.
std::string memoryCapNote();

/// Memory can run out where nothing catches that: in a destructor, on a library's own thread, or in
/// C code that does not check. From now on the program then says so, removes its partial outputs
/// and exits with status 1. `program` starts the message.
void endCleanlyWithoutMemory(const char* program) noexcept;

}  // namespace quantscope
