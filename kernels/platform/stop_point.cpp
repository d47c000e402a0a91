#include "kernels/platform/stop_point.h"

#include <utility>

namespace quantscope {
namespace {

thread_local const std::function<void()>* currentCheck = nullptr;

}  // namespace

StopScope::StopScope(std::function<void()> check)
    : check_(std::move(check)), outer_(std::exchange(currentCheck, &check_)) {}

StopScope::~StopScope() { currentCheck = outer_; }

void stopPoint() {
  if (currentCheck != nullptr) (*currentCheck)();
}

std::function<void()> currentStopCheck() {
  return currentCheck != nullptr ? *currentCheck : [] {};
}

}  // namespace quantscope
