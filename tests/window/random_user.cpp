#include "tests/window/random_user.h"

#include <QAbstractButton>
#include <QAbstractScrollArea>
#include <QLineEdit>
#include <QMessageBox>
#include <QPointer>
#include <array>
#include <chrono>
#include <thread>
#include <utility>

#include "app/window/export_dialog.h"
#include "app/window/rule_editor.h"
#include "app/window/share_menu.h"
#include "tests/window/window_fixture.h"
#include "widgets/plots/plot.h"
#include "widgets/settings/scheme_dialog.h"

namespace quantscope::test {
namespace {

constexpr const char* kTypedSchemes[] = {
    "int2",         "int3:b64:asym", "int4",      "int5:row", "int8:tensor", "kbit3",
    "kbit4:search", "nf4:nested",    "fp8_e4m3",  "mxfp4",    "nvfp4",       "q4_0",
    "q4_k",         "q8_0",          "uniquant8", "bf16",     "keep",        "no such scheme"};

template <typename Dialog>
Dialog* shownDialog(const QWidget& window) {
  for (Dialog* dialog : window.findChildren<Dialog*>()) {
    if (dialog->isVisible()) return dialog;
  }
  return nullptr;
}

}  // namespace

RandomUser::RandomUser(unsigned seed, std::vector<std::filesystem::path> models)
    : random_(seed), models_(std::move(models)) {
  window_.resize(1366, 768);
  window_.start(models_.front());
  window_.show();
}

const char* RandomUser::act() {
  struct Action {
    const char* name;
    void (RandomUser::*run)();
    int weight;
  };
  static constexpr Action kActions[] = {{"type a scheme", &RandomUser::typeScheme, 12},
                                        {"change a control", &RandomUser::changeControl, 22},
                                        {"click somewhere", &RandomUser::clickSomewhere, 20},
                                        {"press a key in a view", &RandomUser::pressKeyInView, 8},
                                        {"press a shortcut", &RandomUser::pressShortcut, 10},
                                        {"show a page", &RandomUser::showPage, 8},
                                        {"give a scheme", &RandomUser::giveScheme, 4},
                                        {"choose a preset", &RandomUser::choosePreset, 1},
                                        {"filter", &RandomUser::filter, 2},
                                        {"stop or resume", &RandomUser::stopOrResume, 6},
                                        {"open", &RandomUser::open, 4},
                                        {"compare", &RandomUser::compare, 1},
                                        {"abandon an export", &RandomUser::abandonExport, 1}};
  std::vector<const Action*> lots;
  for (const Action& action : kActions) lots.insert(lots.end(), action.weight, &action);
  const Action& action = *oneOf(lots);
  (this->*action.run)();
  for (int turns = below(4); turns > 0; --turns) {
    std::this_thread::sleep_for(std::chrono::microseconds(below(3000)));
    QApplication::processEvents();
    QApplication::sendPostedEvents(nullptr, QEvent::DeferredDelete);
  }
  return action.name;
}

void RandomUser::closeWindow() {
  pressIn(window_, "Ctrl+Q");
  if (auto* question = shownDialog<QMessageBox>(window_)) {
    click(*question->button(QMessageBox::Discard));
  }
}

int RandomUser::below(std::ptrdiff_t count) { return static_cast<int>(random_() % count); }

template <typename T>
QList<T*> RandomUser::usable(const QString& name) const {
  QList<T*> found = window_.centralWidget()->findChildren<T*>(name);
  found.removeIf([](const T* one) { return !one->isVisible() || !one->isEnabled(); });
  return found;
}

void RandomUser::typeScheme() {
  for (QLineEdit* field : usable<QLineEdit>("schemeText")) type(*field, oneOf(kTypedSchemes));
}

void RandomUser::changeControl() {
  QList<QWidget*> controls = usable<QWidget>();
  controls.removeIf([](const QWidget* one) {
    return !one->inherits("QComboBox") && !one->inherits("QSlider") &&
           !one->inherits("QCheckBox") && one->property("look") != "segment" &&
           one->property("look") != "choice";
  });
  if (controls.isEmpty()) return;
  QWidget* control = oneOf(controls);
  if (control->inherits("QAbstractButton")) return click(*control);
  QTest::keyClick(control, oneOf(std::array{Qt::Key_Up, Qt::Key_Down, Qt::Key_Home, Qt::Key_End}));
}

void RandomUser::clickSomewhere() {
  QList<QWidget*> surfaces;
  for (const Plot* plot : usable<Plot>()) {
    if (plot->placeholder().isEmpty()) surfaces << plot->canvasWidget();
  }
  for (const auto* view : usable<QAbstractScrollArea>()) surfaces << view->viewport();
  surfaces.removeIf([](const QWidget* surface) { return surface->size().isEmpty(); });
  if (surfaces.isEmpty()) return;
  QWidget* surface = oneOf(surfaces);
  QTest::mouseClick(surface, Qt::LeftButton, below(6) == 0 ? Qt::ShiftModifier : Qt::NoModifier,
                    {below(surface->width()), below(surface->height())});
}

void RandomUser::pressKeyInView() {
  QList<QWidget*> views;
  for (Plot* plot : usable<Plot>()) views << plot;
  for (auto* view : usable<QAbstractScrollArea>()) views << view;
  if (views.isEmpty()) return;
  QWidget* view = oneOf(views);
  QTest::keyClick(
      view, oneOf(std::array{Qt::Key_Left, Qt::Key_Right, Qt::Key_Up, Qt::Key_Down, Qt::Key_Home,
                             Qt::Key_End, Qt::Key_PageDown, Qt::Key_Plus}));
}

void RandomUser::pressShortcut() {
  pressIn(window_, oneOf(std::array{"Ctrl+Z", "Ctrl+Z", "Ctrl+Y", "Ctrl+P", "Ctrl+Shift+L",
                                    "Ctrl+1", "Ctrl+2", "Ctrl+3"}));
}

void RandomUser::showPage() { pressIn(window_, qPrintable(QString("Alt+%1").arg(1 + below(8)))); }

void RandomUser::giveScheme() {
  pressIn(window_, "Ctrl+L");
  auto* dialog = shownDialog<SchemeDialog>(window_);
  if (!dialog) return;
  const QPointer guard(dialog);
  type(child(*dialog, "schemeText"), oneOf(kTypedSchemes));
  if (guard && guard->isVisible()) QTest::keyClick(dialog, Qt::Key_Escape);
}

void RandomUser::choosePreset() {
  auto& rules = child<RuleEditor>(window_);
  if (rules.takesPresets()) rules.usePreset(oneOf(std::array{"Q4_K_M", "Q8_0"}));
}

void RandomUser::filter() {
  for (QLineEdit* field : usable<QLineEdit>("filter")) {
    type(*field, oneOf(std::array{"", "", "0", "*weight", "nothing"}));
  }
}

/// The buttons show only once work has lasted, which that on a small model does not.
void RandomUser::stopOrResume() {
  const bool stopped = document_.activity() == Document::Activity::Stopped;
  oneOf(window_.findChildren<QAbstractButton*>(stopped || below(4) == 0 ? "resume" : "stop"))
      ->click();
}

void RandomUser::open() { dropOn(window_, oneOf(models_)); }

void RandomUser::compare() {
  auto& share = child<ShareMenu>(window_);
  if (share.endComparisonAction()->isEnabled()) return share.endComparisonAction()->trigger();
  if (share.compareAction()->isEnabled()) share.compareWith(oneOf(models_));
}

void RandomUser::abandonExport() {
  pressIn(window_, "Ctrl+E");
  auto* dialog = shownDialog<ExportDialog>(window_);
  if (!dialog) return;
  for (int keys = below(4); keys > 0; --keys) {
    QTest::keyClick(&child(*dialog, "format"), Qt::Key_Down);
    QApplication::processEvents();
  }
  QTest::keyClick(dialog, Qt::Key_Escape);
}

}  // namespace quantscope::test
