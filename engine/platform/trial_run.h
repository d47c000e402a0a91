#pragma once

#include <functional>

namespace quantscope {

/// Tries `action` in a copy of this process, and tells whether it crashed or ran for minutes there.
/// What it changes or throws is lost. It must take no lock, as the copy has no other threads.
/// Throws std::bad_alloc if the copy crashes for want of memory. The wait is a stop point.
bool crashesInTrial(const std::function<void()>& action);

}  // namespace quantscope
