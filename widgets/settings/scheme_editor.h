#pragma once

#include <QWidget>
#include <functional>
#include <map>
#include <span>
#include <vector>

#include "engine/recipe/recipe.h"
#include "widgets/settings/scheme_offer.h"

class QBoxLayout;
class QCheckBox;
class QComboBox;
class QLabel;
class QLineEdit;
class QPushButton;

namespace quantscope {

class BlockSizeControl;
class SegmentedControl;

/// Controls for one scheme, generated from the scheme table, and the same scheme as text.
class SchemeEditor : public QWidget {
  Q_OBJECT

 public:
  /// Reads a codebook's file, and may throw.
  using Reader = std::function<OptionalScheme()>;

  explicit SchemeEditor(std::span<const SchemeType> table = schemeTable());

  OptionalScheme choice() const { return keep_ ? OptionalScheme() : OptionalScheme(scheme_); }

  /// Shows a choice without announcing it.
  void setChoice(const OptionalScheme& choice);

  /// Limits the controls to what a target holds. Null lifts the limit.
  void setTarget(const Target* target);

  /// Shows this as the type of the scales, where the target stores them so whatever is chosen. It
  /// holds until the next choice.
  void setStoredScale(ScaleType scale);

  /// Whether the text is one that could not be taken.
  bool showsMistake() const;
  void focusText();

  /// Whether `readingWanted` awaits one of these two answers. Another choice ends the wait.
  bool isReading() const { return reading_; }
  void finishReading(const OptionalScheme& choice);
  void failReading(const QString& message);

 signals:
  void edited();

  /// The receiver runs it off the GUI thread.
  void readingWanted(const quantscope::SchemeEditor::Reader& reader);

 private:
  QWidget* addRow(const QString& caption, QWidget* control);
  void addFlags();
  void addCodebook();
  void connectControls();

  void chooseWidth(std::string_view family, int bits);
  void chooseType(const SchemeType& type);
  void chooseBlockSize(int size);
  void loadCodebook(const std::filesystem::path& file);
  void readText();
  void startReading(const Reader& reader);
  void chooseNearest(const Scheme& wanted);
  void choose(const OptionalScheme& choice);

  void showType();
  void showOptions();
  void showBlockSize(const std::vector<Scheme>& forms);
  void showMessage(const QString& message, bool invalid);

  std::span<const SchemeType> table_;
  SchemeOffer offer_;
  std::vector<Grouping> groupings_;  ///< As the controls list them.
  std::vector<ScaleType> scales_;
  Scheme scheme_;  ///< Stays while the choice is `keep`, for the controls to show.
  bool keep_ = false;
  bool reading_ = false;
  int lastBlockSize_ = 0;   ///< To come back to from a grouping that has none.
  QString codebookFolder_;  ///< Of the last file.

  QBoxLayout* column_;
  QComboBox* family_;
  SegmentedControl* bits_;
  QComboBox* variant_;
  SegmentedControl* grouping_;
  BlockSizeControl* blockSize_;
  QComboBox* scale_;
  std::map<Flag, QCheckBox*> flags_;
  QWidget* codebook_;
  QPushButton* clearCodebook_;
  QLineEdit* text_;
  QLabel* message_;
};

}  // namespace quantscope
