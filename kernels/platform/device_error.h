#pragma once

#include <stdexcept>

namespace quantscope {

/// The device failed or ran out of memory.
class DeviceError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace quantscope
