#pragma once

#include <QUndoStack>
#include <functional>

#include "engine/saved/recipe_json.h"

namespace quantscope {

/// How an edit joins the step before it, if that has the same text.
enum class Edit {
  Rapid,      ///< If it follows quickly, as from a slider.
  Single,     ///< Never.
  Continued,  ///< Always, as within one dialog.
};

/// The settings that the user has gone through. It holds no results. A target changes the
/// recipe, so they undo together.
class History : public QUndoStack {
 public:
  /// Undo and redo call `restore`.
  explicit History(std::function<void(const Setting&)> restore);

  /// Notes a change that has been made. `what` completes "Undo ".
  void record(Setting before, Setting after, const QString& what, Edit edit);

 private:
  class Step;

  std::function<void(const Setting&)> restore_;
};

}  // namespace quantscope
