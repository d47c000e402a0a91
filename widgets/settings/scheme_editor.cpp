#include "widgets/settings/scheme_editor.h"

#include <QBoxLayout>
#include <QCheckBox>
#include <QComboBox>
#include <QLineEdit>
#include <QPushButton>
#include <algorithm>

#include "engine/recipe/codebook_file.h"
#include "engine/targets/target.h"
#include "widgets/common/cards.h"
#include "widgets/common/controls.h"
#include "widgets/common/labels.h"
#include "widgets/common/segmented_control.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"
#include "widgets/settings/block_size_control.h"

namespace quantscope {
namespace {

template <typename T>
int indexOf(const std::vector<T>& items, const T& item) {
  const auto found = std::find(items.begin(), items.end(), item);
  return found == items.end() ? -1 : static_cast<int>(found - items.begin());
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

/// Those of `values` that some form has.
template <typename T>
std::vector<T> valuesIn(const std::vector<Scheme>& forms, T Scheme::* option,
                        std::vector<T> values) {
  std::erase_if(values, [&](T value) { return std::ranges::count(forms, value, option) == 0; });
  return values;
}

QComboBox* comboBox(const QString& name) {
  auto* box = new QComboBox;
  box->setObjectName(name);
  box->setSizeAdjustPolicy(QComboBox::AdjustToMinimumContentsLengthWithIcon);
  box->setMaxVisibleItems(20);
  return box;
}

void fill(QComboBox& box, const QStringList& items, int current) {
  QStringList listed;
  for (int item = 0; item < box.count(); ++item) listed << box.itemText(item);
  if (listed != items) {
    box.clear();
    box.addItems(items);
  }
  box.setCurrentIndex(current);
}

/// Shows or hides a control together with its caption.
void offer(QWidget* control, bool offered) { control->parentWidget()->setVisible(offered); }

}  // namespace

SchemeEditor::SchemeEditor(std::span<const SchemeType> table)
    : table_(table),
      offer_(table),
      scheme_(defaultScheme(table.front())),
      column_(inColumn({}, 5)),
      family_(comboBox("family")),
      bits_(new SegmentedControl("bits")),
      variant_(comboBox("variant")),
      grouping_(new SegmentedControl("grouping")),
      blockSize_(new BlockSizeControl),
      scale_(comboBox("scale")),
      codebook_(new QWidget),
      clearCodebook_(new QPushButton("Reset")),
      text_(new QLineEdit),
      message_(wrappingLabel("muted")) {
  family_->setToolTip("The kind of levels that weights are rounded to.");
  bits_->setToolTip("Bits in each weight's code. Scales come on top.");
  scale_->setToolTip("How each scale is stored.");
  text_->setObjectName("schemeText");
  text_->setFont(monospaceFont());
  text_->setToolTip("The same scheme as --scheme takes it. Type another and press Enter.");
  message_->setObjectName("schemeMessage");
  message_->setFont(scaledFont(0.92));

  setLayout(column_);
  addRow("Family", family_);
  addRow("Bit width", bits_);
  addRow("Variant", variant_);
  addRow("One scale for each", grouping_);
  addRow("Block size", blockSize_);
  addRow("Scale type", scale_);
  addFlags();
  addCodebook();
  addRow("Scheme", text_)->layout()->addWidget(message_);
  connectControls();
  setChoice(scheme_);
}

void SchemeEditor::setChoice(const OptionalScheme& choice) {
  keep_ = !choice;
  if (choice) scheme_ = *choice;
  if (scheme_.blockSize > 0) lastBlockSize_ = scheme_.blockSize;
  showType();
  showOptions();
  text_->setText(toQString(toString(choice)));
  text_->setCursorPosition(0);
  showMessage(keep_ ? "Every tensor stays as it is." : toQString(scheme_.type->summary), false);
}

void SchemeEditor::setTarget(const Target* target) {
  if (target == offer_.target()) return;
  offer_ = SchemeOffer(table_, target);
  if (target) scheme_ = nearestAccepted(*target, scheme_);
  setChoice(choice());
}

void SchemeEditor::setStoredScale(ScaleType scale) {
  if (scale == scheme_.scale || scale == ScaleType::None) return;
  fill(*scale_, {toQString(toString(scale)) + ", as the target stores it"}, 0);
  scale_->setEnabled(false);
}

bool SchemeEditor::showsMistake() const { return text_->property("look") == "invalid"; }

void SchemeEditor::focusText() {
  text_->setFocus();
  text_->selectAll();
}

QWidget* SchemeEditor::addRow(const QString& caption, QWidget* control) {
  control->setAccessibleName(caption);
  auto* row = new QWidget;
  row->setLayout(inColumn({plainLabel(caption, "muted"), control}, 2));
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
        chooseNearest(wanted);
      });
      QLabel* spelling = plainLabel(box->objectName(), "muted");
      spelling->setFont(scaledFont(0.92));
      auto* row = new QWidget;
      row->setLayout(inRow({{box, 1}, spelling}));
      column_->addWidget(row);
      flags_[flag] = box;
    }
  }
}

void SchemeEditor::addCodebook() {
  auto* load = new QPushButton("From a file…");
  load->setObjectName("loadCodebook");
  load->setToolTip("One level from -1 to 1 for each code: JSON, plain numbers or .npy.");
  clearCodebook_->setObjectName("clearCodebook");
  clearCodebook_->setToolTip("Go back to the scheme's own levels.");
  codebook_->setObjectName("codebook");
  codebook_->setLayout(inRow({{load, 1}, clearCodebook_}));
  addRow("Codebook", codebook_);
  connect(load, &QPushButton::clicked, this, [this] {
    askForPath(*this, "Open a codebook", codebookFolder_, QFileDialog::ExistingFile,
               [this](const std::filesystem::path& file) { loadCodebook(file); });
  });
  connect(clearCodebook_, &QPushButton::clicked, this, [this] {
    Scheme wanted = scheme_;
    wanted.codebook.clear();
    choose(wanted);
  });
}

void SchemeEditor::connectControls() {
  connect(family_, &QComboBox::activated, this,
          [this](int index) { chooseWidth(offer_.families().at(index), scheme_.type->bits); });
  connect(bits_, &SegmentedControl::chosen, this, [this](int index) {
    chooseWidth(scheme_.type->family, offer_.widthsOf(scheme_.type->family).at(index));
  });
  connect(variant_, &QComboBox::activated, this, [this](int index) {
    chooseType(*offer_.rowsOf(scheme_.type->family, scheme_.type->bits).at(index));
  });
  connect(grouping_, &SegmentedControl::chosen, this, [this](int index) {
    Scheme wanted = scheme_;
    wanted.grouping = groupings_.at(index);
    wanted.blockSize = lastBlockSize_ > 0 ? lastBlockSize_ : scheme_.type->block.preferred;
    chooseNearest(wanted);
  });
  connect(blockSize_, &BlockSizeControl::sizeChosen, this, &SchemeEditor::chooseBlockSize);
  connect(scale_, &QComboBox::activated, this, [this](int index) {
    Scheme wanted = scheme_;
    wanted.scale = scales_.at(index);
    chooseNearest(wanted);
  });
  connect(text_, &QLineEdit::editingFinished, this, &SchemeEditor::readText);
}

void SchemeEditor::chooseWidth(std::string_view family, int bits) {
  chooseType(offer_.rowLike(*scheme_.type, family, bits));
}

void SchemeEditor::chooseType(const SchemeType& type) { chooseNearest(carriedOver(scheme_, type)); }

void SchemeEditor::chooseBlockSize(int size) {
  Scheme wanted = scheme_;
  wanted.blockSize = size;
  chooseNearest(wanted);
  if (scheme_.blockSize == size) return;
  showMessage(QString("%1 has no blocks of %2. The nearest size is %3.")
                  .arg(toQString(scheme_.type->name) +
                       (offer_.target() ? " in " + toQString(offer_.target()->name) : ""))
                  .arg(size)
                  .arg(scheme_.blockSize),
              false);
}

void SchemeEditor::loadCodebook(const std::filesystem::path& file) {
  codebookFolder_ = fromPath(file.parent_path());
  Scheme wanted = scheme_;
  wanted.set(Flag::Fit, false);
  startReading([wanted, file] { return withCodebook(wanted, file); });
}

void SchemeEditor::readText() {
  const std::string text = text_->text().trimmed().toStdString();
  if (namesCodebookFile(text)) return startReading([text] { return parseChoice(text); });
  try {
    choose(parseChoice(text));
  } catch (const SchemeError& error) {
    showMessage(toQString(error.what()), true);
  }
}

void SchemeEditor::startReading(const Reader& reader) {
  showMessage("Reading the codebook…", false);
  reading_ = true;
  emit readingWanted(reader);
}

void SchemeEditor::finishReading(const OptionalScheme& choice) {
  if (reading_) choose(choice);
}

void SchemeEditor::failReading(const QString& message) {
  if (reading_) showMessage(message, true);
}

void SchemeEditor::chooseNearest(const Scheme& wanted) { choose(offer_.settle(wanted, scheme_)); }

void SchemeEditor::choose(const OptionalScheme& choice) {
  if (const std::string refusal = choice ? offer_.refusal(*choice) : ""; !refusal.empty()) {
    return showMessage(toQString(refusal), true);
  }
  const bool differs = choice != this->choice();
  setChoice(choice);
  if (differs) emit edited();
}

void SchemeEditor::showType() {
  const SchemeType* type = scheme_.type;
  const std::vector<std::string_view> families = offer_.families();
  fill(*family_, namesOf(families, toQString), indexOf(families, type->family));

  const std::vector<int> widths = offer_.widthsOf(type->family);
  bits_->setChoices(namesOf(widths, [](int bits) { return QString::number(bits); }));
  bits_->setCurrent(indexOf(widths, type->bits));

  const std::vector<const SchemeType*> rows = offer_.rowsOf(type->family, type->bits);
  fill(*variant_, namesOf(rows, [](const SchemeType* row) { return toQString(row->name); }),
       indexOf(rows, type));
  offer(variant_, rows.size() > 1);
}

void SchemeEditor::showOptions() {
  const SchemeType& type = *scheme_.type;
  std::vector<Scheme> forms = offer_.formsOf(type);
  forms.push_back(scheme_);
  const auto spelling = [](auto option) { return toQString(toString(option)); };
  groupings_ = valuesIn(forms, &Scheme::grouping, type.groupings);
  grouping_->setChoices(namesOf(groupings_, spelling));
  grouping_->setCurrent(indexOf(groupings_, scheme_.grouping));
  offer(grouping_, groupings_.size() > 1);
  showBlockSize(forms);

  scales_ = valuesIn(forms, &Scheme::scale, type.scales);
  fill(*scale_, namesOf(scales_, spelling), indexOf(scales_, scheme_.scale));
  scale_->setEnabled(canChange(scheme_, &Scheme::scale, scales_));
  offer(scale_, scheme_.scale != ScaleType::None);

  Scheme custom = scheme_;
  custom.codebook.assign(type.takesCodebook ? std::size_t{1} << type.bits : 0, 1.0F);
  clearCodebook_->setEnabled(!scheme_.codebook.empty());
  offer(codebook_, type.takesCodebook && offer_.refusal(custom).empty());

  for (const auto& [flag, box] : flags_) {
    const auto having = std::ranges::count_if(
        forms, [wanted = flag](const Scheme& form) { return form.has(wanted); });
    // A type that always searches may take the option too, and then tries more.
    const bool searchesAnyway = flag == Flag::Search && type.alwaysSearches;
    const bool isInherent = searchesAnyway && having == 0;
    box->setText(searchesAnyway && !isInherent ? "Search harder" : toQString(titleOf(flag)));
    box->setChecked(scheme_.has(flag) || isInherent);
    box->setEnabled(having < std::ssize(forms) && !isInherent);
    offer(box, having > 0 || isInherent);
  }
}

void SchemeEditor::showBlockSize(const std::vector<Scheme>& forms) {
  BlockRule rule = scheme_.type->block;
  // A single weight is no block to speak of.
  const bool hasBlocks = indexOf(groupings_, Grouping::Block) >= 0 && rule.largest > 1;
  offer(blockSize_, hasBlocks);
  if (!hasBlocks) return;
  if (offer_.target()) {
    std::swap(rule.smallest, rule.largest);
    for (const Scheme& form : forms) {
      if (form.blockSize == 0) continue;
      rule.smallest = std::min(rule.smallest, form.blockSize);
      rule.largest = std::max(rule.largest, form.blockSize);
    }
  }
  blockSize_->setSize(rule, rule.nearest(lastBlockSize_ > 0 ? lastBlockSize_ : rule.preferred));
  // Another option can pin the block size.
  blockSize_->setEnabled(canChange(scheme_, &Scheme::blockSize, {rule.smallest, rule.largest}));
}

void SchemeEditor::showMessage(const QString& message, bool invalid) {
  reading_ = false;
  message_->setText(message);
  setLook(message_, invalid ? "warning" : "muted");
  setLook(text_, invalid ? "invalid" : "");
}

}  // namespace quantscope
