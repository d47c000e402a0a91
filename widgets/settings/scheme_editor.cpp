#include "widgets/settings/scheme_editor.h"

#include <QBoxLayout>
#include <QCheckBox>
#include <QComboBox>
#include <QLineEdit>
#include <algorithm>
#include <cstdlib>

#include "engine/analysis/codebook_file.h"
#include "engine/errors.h"
#include "widgets/common/labels.h"
#include "widgets/common/segmented_control.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"
#include "widgets/settings/block_size_control.h"
#include "widgets/settings/codebook_control.h"

namespace quantscope {
namespace {

template <typename T>
int indexOf(const std::vector<T>& items, const T& item) {
  const auto found = std::find(items.begin(), items.end(), item);
  return found == items.end() ? -1 : static_cast<int>(found - items.begin());
}

template <typename T>
T itemAt(const std::vector<T>& items, int index) {
  return items.at(static_cast<std::size_t>(index));
}

template <typename T, typename Name>
QStringList namesOf(const std::vector<T>& items, Name name) {
  QStringList names;
  for (const T& item : items) names << name(item);
  return names;
}

/// Whether `option` can become another of `values` while the scheme's other options stay.
template <typename T>
bool canChange(const Scheme& scheme, T Scheme::* option, const std::vector<T>& values) {
  return std::any_of(values.begin(), values.end(), [&](T value) {
    Scheme other = scheme;
    other.*option = value;
    return other != scheme && nearestScheme(other) == other;
  });
}

QComboBox* comboBox(const QString& name) {
  auto* box = new QComboBox;
  box->setObjectName(name);
  box->setSizeAdjustPolicy(QComboBox::AdjustToMinimumContentsLengthWithIcon);
  box->setMaxVisibleItems(20);
  return box;
}

void fill(QComboBox& box, const QStringList& items, int current) {
  box.clear();
  box.addItems(items);
  box.setCurrentIndex(current);
}

/// Shows or hides a control together with its caption.
void offer(QWidget* control, bool offered) { control->parentWidget()->setVisible(offered); }

}  // namespace

SchemeEditor::SchemeEditor(std::span<const SchemeType> table)
    : table_(table),
      scheme_(defaultScheme(table.front())),
      column_(new QVBoxLayout(this)),
      family_(comboBox("family")),
      bits_(new SegmentedControl("bits")),
      variant_(comboBox("variant")),
      grouping_(new SegmentedControl("grouping")),
      blockSize_(new BlockSizeControl),
      scale_(comboBox("scale")),
      codebook_(new CodebookControl),
      text_(new QLineEdit),
      message_(wrappingLabel("muted")) {
  for (const SchemeType& type : table_) {
    if (indexOf(families_, type.family) < 0) families_.push_back(type.family);
  }
  family_->addItems(namesOf(families_, toQString));
  bits_->setToolTip("Bits in each weight's code. Scales come on top.");
  scale_->setToolTip("How each scale is stored.");
  text_->setObjectName("schemeText");
  text_->setFont(monospaceFont());
  text_->setToolTip("The same scheme as --scheme takes it. Type another and press Enter.");
  message_->setObjectName("schemeMessage");
  message_->setFont(scaledFont(0.92));

  column_->setContentsMargins(0, 0, 0, 0);
  column_->setSpacing(10);
  addRow("Family", family_);
  addRow("Bit width", bits_);
  addRow("Variant", variant_);
  addRow("One scale for each", grouping_);
  addRow("Block size", blockSize_);
  addRow("Scale type", scale_);
  addFlags();
  addRow("Codebook", codebook_);
  addRow("Scheme", text_)->layout()->addWidget(message_);
  connectControls();
  setChoice(scheme_);
}

void SchemeEditor::setChoice(const Choice& choice) {
  keep_ = !choice;
  if (choice) scheme_ = *choice;
  if (scheme_.blockSize > 0) lastBlockSize_ = scheme_.blockSize;
  showType();
  showOptions();
  text_->setText(toQString(toString(choice)));
  text_->setCursorPosition(0);
  showMessage(keep_ ? "Every tensor stays as it is." : toQString(scheme_.type->summary), false);
}

QWidget* SchemeEditor::addRow(const QString& caption, QWidget* control) {
  control->setAccessibleName(caption);
  auto* row = new QWidget;
  auto* column = new QVBoxLayout(row);
  column->setContentsMargins(0, 0, 0, 0);
  column->setSpacing(4);
  column->addWidget(plainLabel(caption, "muted"));
  column->addWidget(control);
  column_->addWidget(row);
  return row;
}

void SchemeEditor::addFlags() {
  for (const SchemeType& type : table_) {
    for (const Flag flag : type.flags) {
      if (flags_.contains(flag)) continue;
      auto* box = new QCheckBox(toQString(titleOf(flag)));
      box->setObjectName(toQString(toString(flag)));
      box->setToolTip(plainToolTip({toQString(describe(flag))}));
      connect(box, &QCheckBox::clicked, this, [this, flag](bool on) {
        Scheme wanted = scheme_;
        wanted.set(flag, on);
        choose(nearestScheme(wanted));
      });
      QLabel* spelling = plainLabel(box->objectName(), "muted");
      spelling->setFont(scaledFont(0.92));
      auto* row = new QWidget;
      auto* line = new QHBoxLayout(row);
      line->setContentsMargins(0, 0, 0, 0);
      line->addWidget(box, 1);
      line->addWidget(spelling);
      column_->addWidget(row);
      flags_[flag] = box;
    }
  }
}

void SchemeEditor::connectControls() {
  connect(family_, &QComboBox::activated, this,
          [this](int index) { chooseWidth(itemAt(families_, index), scheme_.type->bits); });
  connect(bits_, &SegmentedControl::chosen, this, [this](int index) {
    chooseWidth(scheme_.type->family, itemAt(widthsOf(scheme_.type->family), index));
  });
  connect(variant_, &QComboBox::activated, this, [this](int index) {
    chooseType(*itemAt(rowsOf(scheme_.type->family, scheme_.type->bits), index));
  });
  connect(grouping_, &SegmentedControl::chosen, this, [this](int index) {
    Scheme wanted = scheme_;
    wanted.grouping = itemAt(scheme_.type->groupings, index);
    wanted.blockSize = lastBlockSize_ > 0 ? lastBlockSize_ : scheme_.type->block.preferred;
    choose(nearestScheme(wanted));
  });
  connect(blockSize_, &BlockSizeControl::sizeChosen, this, &SchemeEditor::chooseBlockSize);
  connect(scale_, &QComboBox::activated, this, [this](int index) {
    Scheme wanted = scheme_;
    wanted.scale = itemAt(scheme_.type->scales, index);
    choose(nearestScheme(wanted));
  });
  connect(codebook_, &CodebookControl::fileChosen, this, &SchemeEditor::loadCodebook);
  connect(codebook_, &CodebookControl::cleared, this, [this] {
    Scheme wanted = scheme_;
    wanted.codebook.clear();
    choose(wanted);
  });
  connect(text_, &QLineEdit::editingFinished, this, &SchemeEditor::readText);
}

std::vector<int> SchemeEditor::widthsOf(std::string_view family) const {
  std::vector<int> widths;
  for (const SchemeType& type : table_) {
    if (type.family == family && indexOf(widths, type.bits) < 0) widths.push_back(type.bits);
  }
  std::sort(widths.begin(), widths.end());
  return widths;
}

std::vector<const SchemeType*> SchemeEditor::rowsOf(std::string_view family, int bits) const {
  std::vector<const SchemeType*> rows;
  for (const SchemeType& type : table_) {
    if (type.family == family && type.bits == bits) rows.push_back(&type);
  }
  return rows;
}

void SchemeEditor::chooseWidth(std::string_view family, int bits) {
  const std::vector<int> widths = widthsOf(family);
  const int width = *std::min_element(widths.begin(), widths.end(), [bits](int left, int right) {
    return std::abs(left - bits) < std::abs(right - bits);
  });

  // Of several variants, take the one whose name is most like the current one's.
  const std::string& name = scheme_.type->name;
  const auto likeness = [&](const SchemeType* type) {
    if (family != scheme_.type->family) return 0;
    int same = 0;
    for (std::size_t at = 0; at < std::min(name.size(), type->name.size()); ++at) {
      same += name[at] == type->name[at] ? 1 : 0;
    }
    return same;
  };
  const std::vector<const SchemeType*> rows = rowsOf(family, width);
  chooseType(**std::max_element(rows.begin(), rows.end(), [&](auto* left, auto* right) {
    return likeness(left) < likeness(right);
  }));
}

void SchemeEditor::chooseType(const SchemeType& type) {
  // Options that the user has changed carry over; the others follow the new type's defaults.
  const Scheme plain = defaultScheme(*scheme_.type);
  Scheme wanted = defaultScheme(type);
  if (scheme_.grouping != plain.grouping || scheme_.blockSize != plain.blockSize) {
    wanted.grouping = scheme_.grouping;
    wanted.blockSize = scheme_.blockSize > 0 ? scheme_.blockSize : type.block.preferred;
  }
  if (scheme_.scale != plain.scale) wanted.scale = scheme_.scale;
  if (scheme_.flags != plain.flags) wanted.flags = scheme_.flags;
  choose(nearestScheme(wanted));
}

void SchemeEditor::chooseBlockSize(int size) {
  Scheme wanted = scheme_;
  wanted.blockSize = size;
  choose(nearestScheme(wanted));
  if (scheme_.blockSize == size) return;
  showMessage(QString("%1 has no blocks of %2. The nearest size is %3.")
                  .arg(toQString(scheme_.type->name))
                  .arg(size)
                  .arg(scheme_.blockSize),
              false);
}

void SchemeEditor::loadCodebook(const std::filesystem::path& file) {
  Scheme wanted = scheme_;
  wanted.set(Flag::Fit, false);
  try {
    choose(withCodebook(wanted, file));
  } catch (const FileError& error) {
    showMessage(toQString(error.what()), true);
  }
}

void SchemeEditor::readText() {
  try {
    choose(parseChoice(text_->text().trimmed().toStdString()));
  } catch (const SchemeError& error) {
    showMessage(toQString(error.what()), true);
  } catch (const FileError& error) {
    showMessage(toQString(error.what()), true);
  }
}

void SchemeEditor::choose(const Choice& choice) {
  const bool differs = choice != this->choice();
  setChoice(choice);
  if (differs) emit edited();
}

void SchemeEditor::showType() {
  const SchemeType* type = scheme_.type;
  family_->setCurrentIndex(indexOf(families_, type->family));

  const std::vector<int> widths = widthsOf(type->family);
  bits_->setChoices(namesOf(widths, [](int bits) { return QString::number(bits); }));
  bits_->setCurrent(indexOf(widths, type->bits));

  const std::vector<const SchemeType*> rows = rowsOf(type->family, type->bits);
  fill(*variant_, namesOf(rows, [](const SchemeType* row) { return toQString(row->name); }),
       indexOf(rows, type));
  offer(variant_, rows.size() > 1);
}

void SchemeEditor::showOptions() {
  const SchemeType& type = *scheme_.type;
  const auto spelling = [](auto option) { return toQString(toString(option)); };
  grouping_->setChoices(namesOf(type.groupings, spelling));
  grouping_->setCurrent(indexOf(type.groupings, scheme_.grouping));
  offer(grouping_, type.groupings.size() > 1);

  // A single weight is no block to speak of.
  const bool hasBlocks = indexOf(type.groupings, Grouping::Block) >= 0 && type.block.largest > 1;
  if (hasBlocks) {
    blockSize_->setSize(
        type.block, type.block.nearest(lastBlockSize_ > 0 ? lastBlockSize_ : type.block.preferred));
  }
  // Another option can pin the block size or the scale type.
  blockSize_->setEnabled(
      canChange(scheme_, &Scheme::blockSize, {type.block.smallest, type.block.largest}));
  offer(blockSize_, hasBlocks);

  fill(*scale_, namesOf(type.scales, spelling), indexOf(type.scales, scheme_.scale));
  scale_->setEnabled(canChange(scheme_, &Scheme::scale, type.scales));
  offer(scale_, scheme_.scale != ScaleType::None);

  codebook_->setCustom(!scheme_.codebook.empty());
  offer(codebook_, type.takesCodebook);

  for (const auto& [flag, box] : flags_) {
    box->setChecked(scheme_.has(flag));
    offer(box, indexOf(type.flags, flag) >= 0);
  }
}

void SchemeEditor::showMessage(const QString& message, bool invalid) {
  message_->setText(message);
  setLook(message_, invalid ? "warning" : "muted");
  setLook(text_, invalid ? "invalid" : "");
}

}  // namespace quantscope
