#pragma once

#include <QWidget>
#include <map>
#include <span>
#include <vector>

#include "engine/analysis/recipe.h"

class QCheckBox;
class QComboBox;
class QLabel;
class QLineEdit;
class QVBoxLayout;

namespace quantscope {

class BlockSizeControl;
class CodebookControl;
class SegmentedControl;

/// Controls for one scheme, generated from the scheme table, and the same scheme as text.
class SchemeEditor : public QWidget {
  Q_OBJECT

 public:
  explicit SchemeEditor(std::span<const SchemeType> table = schemeTable());

  Choice choice() const { return keep_ ? Choice() : Choice(scheme_); }

  /// Shows a choice without announcing it.
  void setChoice(const Choice& choice);

 signals:
  void edited();

 private:
  QWidget* addRow(const QString& caption, QWidget* control);
  void addFlags();
  void connectControls();

  std::vector<int> widthsOf(std::string_view family) const;
  std::vector<const SchemeType*> rowsOf(std::string_view family, int bits) const;
  void chooseWidth(std::string_view family, int bits);
  void chooseType(const SchemeType& type);
  void chooseBlockSize(int size);
  void loadCodebook(const std::filesystem::path& file);
  void readText();
  void choose(const Choice& choice);

  void showType();
  void showOptions();
  void showMessage(const QString& message, bool invalid);

  std::span<const SchemeType> table_;
  std::vector<std::string_view> families_;
  Scheme scheme_;  ///< Stays while the choice is `keep`, for the controls to show.
  bool keep_ = false;
  int lastBlockSize_ = 0;  ///< To come back to from a grouping that has none.

  QVBoxLayout* column_;
  QComboBox* family_;
  SegmentedControl* bits_;
  QComboBox* variant_;
  SegmentedControl* grouping_;
  BlockSizeControl* blockSize_;
  QComboBox* scale_;
  std::map<Flag, QCheckBox*> flags_;
  CodebookControl* codebook_;
  QLineEdit* text_;
  QLabel* message_;
};

}  // namespace quantscope
