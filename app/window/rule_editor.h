#pragma once

#include <QObject>
#include <functional>
#include <vector>

#include "app/window/document.h"
#include "engine/recipe/rule_index.h"

class QWidget;

namespace quantscope {

class SchemeEditor;

/// Changes the rules of a document's recipe in undoable steps, and counts what they match.
class RuleEditor : public QObject {
  Q_OBJECT

 public:
  /// Dialogs open over `window`.
  RuleEditor(Document& document, QWidget* window);

  /// The document's, or the one that a saved analysis was made with.
  const Recipe& recipe() const;

  /// One for each rule, or none while they are being counted.
  const std::vector<RuleUse>& uses() const { return uses_; }

  /// The preset that the recipe is, or nothing.
  const QString& preset() const { return preset_; }
  bool takesPresets() const;
  void usePreset(const QString& name);

  /// Does its reading of files, off the GUI thread.
  void readCodebooksFor(SchemeEditor& editor);

  void askSchemeOfTensors(const std::vector<std::size_t>& tensors);
  void releaseTensors(const std::vector<std::size_t>& tensors);

  /// Rules are given by their places, in ascending order.
  void askSchemeOfRules(const std::vector<std::size_t>& rules);
  void addRule();
  void setPattern(std::size_t rule, const std::string& pattern);
  void moveRules(const std::vector<std::size_t>& rules, bool up);
  void removeRules(const std::vector<std::size_t>& rules);
  void removeIdleRules();

 signals:
  /// The recipe, its counts or its preset.
  void changed();

 private:
  void count();
  void askScheme(const QString& subject, const OptionalScheme& current,
                 std::function<Recipe(const Recipe&, const OptionalScheme&)> edit);

  Document& document_;
  QWidget* window_;
  RequestTracker counting_{document_.scheduler()};
  std::vector<RuleUse> uses_;
  QString preset_;
};

}  // namespace quantscope
