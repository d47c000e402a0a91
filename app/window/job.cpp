#include "app/window/job.h"

#include "widgets/common/wording.h"

namespace quantscope {

Job::~Job() {
  if (request_) bridge_.drop(*request_);
}

void Job::drop() {
  if (!request_) return;
  bridge_.drop(*std::exchange(request_, std::nullopt));
  emit busyChanged();
}

void Job::follow(RequestId request, const Receiver& receiver) {
  if (request_) bridge_.drop(*request_);
  request_ = request;
  bridge_.follow(Bridge::Lane::Jobs, request,
                 onEvents([this](event::Progressed& event) { emit progressed(event.progress); },
                          [this, receiver](event::Done& event) {
                            drop();
                            receiver(event.outcome);
                          },
                          [this](event::Stopped&) { drop(); },
                          [this](event::Failed& failure) {
                            drop();
                            emit failed(toQString(failure.message));
                          }));
  emit busyChanged();
}

}  // namespace quantscope
