#pragma once

#include <QUndoStack>
#include <functional>

#include "engine/analysis/recipe.h"
#include "engine/model/model.h"

namespace quantscope {

/// All that the user has chosen for a model. A target changes the recipe, so they undo together.
struct Setting {
  Recipe recipe;
  Preparation preparation;
  bool operator==(const Setting&) const = default;
};

/// Rapid edits of one kind, as from a slider, merge into one step.
enum class Edit { Rapid, Single };

/// The settings that the user has gone through. It holds no results.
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
