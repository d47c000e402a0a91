#pragma once

#include <QDialog>

#include "engine/recipe/recipe.h"

namespace quantscope {

struct Target;

/// The scheme controls for some tensors or rules. Each change is announced at once, so that the
/// views behind follow.
class SchemeDialog : public QDialog {
  Q_OBJECT

 public:
  SchemeDialog(const QString& subject, const OptionalScheme& choice, const Target* target,
               QWidget* parent);

 signals:
  /// Also for the scheme that stands when the dialog is accepted.
  void chosen(const quantscope::OptionalScheme& choice);

 protected:
  bool focusNextPrevChild(bool next) override;
};

}  // namespace quantscope
