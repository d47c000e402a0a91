#pragma once

#include <QObject>
#include <filesystem>
#include <functional>

#include "app/window/document.h"

class QWidget;

namespace quantscope {

/// Loads and saves a document's recipe with its target and calibration, and knows whether they have
/// changed since.
class RecipeFile : public QObject {
  Q_OBJECT

 public:
  /// Dialogs open over `window`.
  RecipeFile(Document& document, QWidget* window);

  /// Empty until one is loaded or saved.
  const std::filesystem::path& path() const { return document_.recipeFile(); }

  /// Without a file, whether it has rules.
  bool isModified() const;

  void load();
  void save();
  void saveAs() { saveAsThen({}); }

  /// Rules reach the command line in a file, so they are saved first.
  void copyCommand();

  /// For the document's target, into the working folder.
  void copyExportCommand(bool refines);

 signals:
  void changed();
  void noticed(const QString& message);
  void failed(const QString& message);

 private:
  void copyOnceSaved(const std::function<std::string()>& command);
  void adopt(const std::filesystem::path& file, const Setting& loaded);
  void remember(const std::filesystem::path& file, Setting saved);
  void saveAsThen(const std::function<void()>& next);
  void write(const std::filesystem::path& file, const std::function<void()>& next);

  Document& document_;
  QWidget* window_;
  RequestTracker access_{document_.scheduler()};
  Setting saved_;
};

}  // namespace quantscope
