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

/// How an edit joins the step before it, if that has the same text.
enum class Edit {
  Rapid,      ///< If it follows quickly, as from a slider.
  Single,     ///< Never.
  Continued,  ///< Always, as within one dialog.
};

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
