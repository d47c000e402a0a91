#include "widgets/settings/calibration_control.h"

#include <QBoxLayout>
#include <QMenu>
#include <QPushButton>

#include "engine/analysis/meters/measure.h"
#include "engine/recipe/recipe_edits.h"
#include "engine/session/setting.h"
#include "widgets/common/cards.h"
#include "widgets/common/controls.h"
#include "widgets/common/labels.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"

namespace quantscope {

CalibrationControl::CalibrationControl(const QList<QAction*>& calibrating, QAction& refine)
    : purpose_(plainLabel("Make it better at the same size", "muted")),
      measure_(wrappingLabel("muted")),
      idle_(wrappingLabel("warning")),
      search_(makeButton("searchScales", "Search for the best scales",
                         "The calibration then guides the choice of each scale. No size changes.",
                         "link")) {
  idle_->setObjectName("idleCalibration");
  measure_->setObjectName("measure");
  QBoxLayout* column = inColumn({purpose_, measure_}, 3);
  setLayout(column);
  addActionRow(calibrating, refine);
  addSlot(&Preparation::calibration, "Calibration", "calibration",
          "It predicts each tensor's share of the divergence, and guides every search for a scale. "
          "Click to open another.");
  addSlot(&Preparation::imatrix, "Imatrix", "importance matrix",
          "A file from llama-imatrix. It weights the error by how much each input is used, and "
          "guides every search for a scale.");
  addSlot(
      &Preparation::activations, "Activations", "activations",
      "Sample inputs of the layers, as safetensors or npz. They give each layer's output error.");
  for (QWidget* part : std::initializer_list<QWidget*>{idle_, search_}) {
    column->addWidget(part);
    part->hide();
  }
  setBrief(false);
  connect(search_, &QPushButton::clicked, this, &CalibrationControl::searchRequested);
}

void CalibrationControl::addActionRow(const QList<QAction*>& actions, QAction& refine) {
  QPushButton* more =
      makeButton("moreCalibration", "More", "Calibrate on a file, open or save", "small");
  more->setAccessibleName("More on calibration");
  more->setMenu(new QMenu(more));
  more->menu()->addActions(actions.mid(1));
  static_cast<QBoxLayout*>(layout())->addLayout(
      inRow({{buttonFor(*actions.front()), 1}, {buttonFor(refine), 1}, more}, 4));
}

void CalibrationControl::addSlot(File file, const QString& name, const QString& title,
                                 const QString& explanation) {
  QPushButton* load = makeButton("load" + name, capitalized(title) + "…", explanation, "small");
  load->setAccessibleName("Load " + title);
  load->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
  QPushButton* clear = makeButton("clear" + name, "×", "Do without the " + title + ".", "small");
  clear->setAccessibleName("Clear " + title);
  static_cast<QBoxLayout*>(layout())->addLayout(inRow({{load, 1}, clear}));
  clear->hide();
  slots_.push_back({file, title, load, clear});

  connect(clear, &QPushButton::clicked, this,
          [this, file, title] { emit fileChosen(file, {}, "clearing the " + title); });
  connect(load, &QPushButton::clicked, this, [this, file, title] {
    askForPath(*this, "Load " + title, folder_, QFileDialog::ExistingFile,
               [this, file, title](const std::filesystem::path& path) {
                 folder_ = fromPath(path.parent_path());
                 emit fileChosen(file, path, "loading the " + title);
               });
  });
}

void CalibrationControl::setModel(const PreparedModel& model) {
  const Measure measure = measureOf(model);
  measure_->setText("Measure: " + toQString(titleOf(measure)));
  measure_->setToolTip(plainToolTip({toQString(describe(measure))}));
  for (const Slot& slot : slots_) {
    const std::filesystem::path& path = model.preparation.*slot.file;
    const int room = fontMetrics().horizontalAdvance('0') * 18;
    const bool isCalibration = slot.file == &Preparation::calibration;
    const std::filesystem::path shown = isCalibration ? path.stem() : path.filename();
    const QString name = fontMetrics().elidedText(toQString(shown.string()), Qt::ElideMiddle, room);
    slot.load->setText(path.empty() ? capitalized(slot.title) + "…" : withoutMnemonic(name));
    slot.clear->setVisible(!path.empty());
  }
  showSlots();
}

void CalibrationControl::setBrief(bool brief) {
  brief_ = brief;
  purpose_->setVisible(brief);
  measure_->setVisible(!brief);
  showSlots();
}

void CalibrationControl::showSlots() {
  for (const Slot& slot : slots_) {
    const bool isOffered = !brief_ && slot.file != &Preparation::calibration;
    slot.load->setVisible(isOffered || !slot.clear->isHidden());
  }
}

void CalibrationControl::setRecipe(const PreparedModel& model, const Recipe& recipe,
                                   bool isRefined) {
  const QString note = isRefined ? QString() : toQString(idleCalibrationNotice(model, recipe));
  idle_->setText(capitalized(note) + '.');
  // A calibration file is of use even then, as it predicts the shares and allows refining.
  setLook(idle_, model.preparation.calibration.empty() ? "warning" : "muted");
  idle_->setVisible(!note.isEmpty());
  search_->setVisible(!note.isEmpty() && withSearch(recipe).defaultScheme != recipe.defaultScheme);
}

}  // namespace quantscope
