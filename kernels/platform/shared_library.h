#pragma once

#include <dlfcn.h>

#include <initializer_list>
#include <string>

#include "kernels/platform/device_error.h"

namespace quantscope {

/// A library that is loaded on first use, so that the programs start without it, and quickly.
/// It stays for the life of the process.
class SharedLibrary {
 public:
  /// Takes the first of `files` that loads. Throws DeviceError, which starts with `problem`.
  SharedLibrary(std::initializer_list<std::string> files, const std::string& problem) {
    std::string cause;
    for (const std::string& file : files) {
      handle_ = dlopen(file.c_str(), RTLD_LAZY | RTLD_LOCAL);
      if (handle_ != nullptr) return;
      if (cause.empty()) cause = dlerror();
    }
    throw DeviceError(problem + " (" + cause + ")");
  }

  /// Null if it has no such function.
  template <typename Function>
  Function* find(const char* name) const {
    return reinterpret_cast<Function*>(dlsym(handle_, name));
  }

  template <typename Function>
  Function* require(const char* name) const {
    if (Function* function = find<Function>(name)) return function;
    throw DeviceError(std::string("the installed BLAS library lacks ") + name);
  }

 private:
  void* handle_ = nullptr;
};

}  // namespace quantscope
