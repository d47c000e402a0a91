#include "app/window/history.h"

#include <chrono>
#include <utility>

namespace quantscope {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto kLongestPause = std::chrono::milliseconds(700);
constexpr int kMostSteps = 200;

}  // namespace

class History::Step : public QUndoCommand {
 public:
  Step(const History& history, Setting before, Setting after, const QString& what, Edit edit)
      : QUndoCommand(what),
        history_(history),
        before_(std::move(before)),
        after_(std::move(after)),
        edit_(edit) {}

  int id() const override { return 0; }

  bool mergeWith(const QUndoCommand* command) override {
    const auto& next = static_cast<const Step&>(*command);
    const bool rapid =
        edit_ == Edit::Rapid && next.edit_ == Edit::Rapid && next.time_ - time_ <= kLongestPause;
    if (next.text() != text() || (!rapid && next.edit_ != Edit::Continued)) return false;
    after_ = next.after_;
    time_ = next.time_;
    setObsolete(after_ == before_);
    return true;
  }

  void undo() override { history_.restore_(before_); }

  void redo() override {
    if (std::exchange(pushed_, true)) history_.restore_(after_);
  }

 private:
  const History& history_;
  Setting before_;
  Setting after_;
  Edit edit_;
  Clock::time_point time_ = Clock::now();
  bool pushed_ = false;  ///< Pushing redoes a step, whose change is made already.
};

History::History(std::function<void(const Setting&)> restore) : restore_(std::move(restore)) {
  setUndoLimit(kMostSteps);
}

void History::record(Setting before, Setting after, const QString& what, Edit edit) {
  if (before != after) push(new Step(*this, std::move(before), std::move(after), what, edit));
}

}  // namespace quantscope
