// What a new user meets, who has read no manual.

#include <QAbstractButton>
#include <QCheckBox>
#include <QComboBox>
#include <QDir>
#include <QLineEdit>
#include <QScopeGuard>
#include <QScreen>
#include <QScrollArea>
#include <QScrollBar>
#include <QTableView>
#include <QTextBrowser>

#include "app/window/export_dialog.h"
#include "app/window/preferences.h"
#include "engine/session/open_model.h"
#include "tests/window/quality_fixture.h"
#include "widgets/common/choice_list.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"
#include "widgets/layers/layer_model.h"
#include "widgets/plots/histogram_plot.h"
#include "widgets/settings/scheme_dialog.h"

namespace quantscope::test {
namespace {

using testing::ElementsAre;

class FirstScreen : public StandInTest {
 protected:
  FirstScreen() : StandInTest(User::New) {}

  void openLlama() {
    open(dataPath("cases/token_in_tokenizer_config"));
    rest();
  }

  void pick(const QString& list, const QString& title) {
    choose(find(list), title);
    rest();
  }

  QStringList titlesOf(const QString& list) const { return find<ChoiceList>(list).titles(); }

  const QAbstractButton& taken(const QString& list) const {
    for (const auto* row : find(list).findChildren<QAbstractButton*>()) {
      if (row->isChecked()) return *row;
    }
    throw std::runtime_error("no choice is taken");
  }

  bool scrolls(const QString& area) const {
    QApplication::processEvents();
    const auto& shown = find<QScrollArea>(area);
    return shown.verticalScrollBar()->maximum() + shown.horizontalScrollBar()->maximum() > 0;
  }
};

TEST_F(FirstScreen, LeadsFromTheRuntimeOverTheSizeToTheExport) {
  openLlama();
  EXPECT_FALSE(find("schemeText").isVisible());
  EXPECT_THAT(titlesOf("runtimeChoices"),
              ElementsAre("llama.cpp", "vLLM", "mlx-lm", "transformers"));
  pick("runtimeChoices", "llama.cpp");
  EXPECT_EQ(taken("sizeChoices").text(), "Q4_K_M");
  EXPECT_FALSE(find("banner").isVisible()) << qPrintable(find<Banner>().message());

  for (const QString& size : titlesOf("sizeChoices")) {
    pick("sizeChoices", size);
    EXPECT_EQ(document_.recipe().preset, size.toStdString());
    const QString bytes = bytesText(results().totals()->bytes);
    EXPECT_EQ(taken("sizeChoices").accessibleDescription(), "KL " + header().value() + ' ' + bytes);
  }
  pick("sizeChoices", "Q5_K_M");
  click(find("pin"));
  EXPECT_EQ(find<QAbstractButton>("pin").text(), "Unpin A: Q5_K_M");
  window_.resize(1366, 736);
  pick("sizeChoices", "Q2_K");
  for (const char* figure : {"totalSize", "totalBits"}) {
    EXPECT_GE(find(figure).width(), find(figure).sizeHint().width()) << figure << " is cut short";
  }
  pick("sizeChoices", "Q5_K_M");
  click(find("export"));
  type(child(dialogOf<ExportDialog>(window_), "path"), fromPath(folder_ / "out.gguf"), false);
  waitUntil([&] { return find("write").isEnabled(); });
  click(find("write"));
  waitUntil([&] { return exists(folder_ / "out.gguf"); });
  EXPECT_EQ(openModel(folder_ / "out.gguf")->catalogue().metadata.at("general.file_type"), "17");
}

TEST_F(FirstScreen, FourClicksLeadFromTheWelcomePageToThreeRefinedFilesAndTheirCard) {
  const std::filesystem::path repository = folder_ / "hub/models--org--Tiny";
  const std::string commit(40, 'a');
  create_directories(repository / "refs");
  writeFile(repository / "refs/main", commit);
  create_directories(repository / "snapshots" / commit);
  DecoderFolder::llama(2).save(repository / "snapshots" / commit);
  const Variable hub("HF_HUB_CACHE", folder_ / "hub");
  const auto goBack = qScopeGuard([before = QDir::currentPath()] { QDir::setCurrent(before); });
  current_path(folder_.path());
  steer("alike");

  window_.start(std::nullopt);
  rest();
  click(find("cached"));
  rest();
  pick("runtimeChoices", "llama.cpp");
  openCalibration();  // The stand-in makes none. With the real runner, publishing does that itself.
  click(find("publish"));
  rest();
  click(find("startPublishing"));
  rest();

  std::vector<std::string> names;
  for (const auto& [name, content] : filesUnder(toPath(find<QLineEdit>("publishFolder").text()))) {
    if (name.ends_with(".gguf") || name == "README.md") names.push_back(name);
  }
  EXPECT_THAT(names, testing::AllOf(testing::SizeIs(4), testing::Contains("Tiny-Q4_K_M.gguf")));
  const auto& files = find<QTableView>("publishFiles");
  for (int row = 0; row < 3; ++row) EXPECT_THAT(textAt(files, row, 4), Says("refined"));
}

TEST_F(FirstScreen, OffersOnlyWhatFitsTheModel) {
  open(dataPath("samples/keras/model.keras"));
  rest();
  EXPECT_THAT(titlesOf("runtimeChoices"), ElementsAre("Keras"));
  openLlama();
  QTimer::singleShot(0, [] { clickEntry("awq"); });  // The click ends only with its menu.
  click(find("otherTargets"));
  rest();
  EXPECT_EQ(document_.preparation().target, "awq");
  EXPECT_EQ(taken("runtimeChoices").accessibleDescription(), "awq");
  EXPECT_TRUE(results().isQuantized(document_.selection().tensor().value()))
      << "awq keeps the embedding, which was selected";
}

TEST_F(FirstScreen, TheUsersOwnSettingIsListedAndOutlastsAChangeOfRuntime) {
  openLlama();
  giveScheme("int8");
  rest();
  EXPECT_EQ(taken("sizeChoices").text(), "Your own");
  pick("runtimeChoices", "llama.cpp");
  EXPECT_EQ(toString(document_.recipe().rules.at(0).scheme), "q8_0");

  choose(find("mode"), "Custom");
  EXPECT_TRUE(find("schemeText").isVisible() && preferences::isCustom());
  EXPECT_THAT(find<QComboBox>("target").currentText(), Says("gguf"));
}

TEST_F(FirstScreen, FitsALaptopWithRoomForTheTableAndTheBytesOneClickAway) {
  openDecoder(DecoderFolder::llama(4));
  rest();
  pick("runtimeChoices", "llama.cpp");
  EXPECT_GE(table().viewport()->height() / table().rowHeight(0), 12);
  window_.resize(1366, 700);  // What a title bar and a panel leave.
  EXPECT_FALSE(scrolls("settingsArea") || scrolls("pageArea"));
  for (const char* name : {"errorPlot", "scalePlot", "byteGlimpse", "export", "publish"}) {
    EXPECT_EQ(find(name).visibleRegion().boundingRect(), find(name).rect()) << name;
  }
  click(find("byteGlimpse"));
  EXPECT_TRUE(find("plane0").isVisible());

  Document document;
  MainWindow first(document);
  first.start(std::nullopt);
  first.show();
  waitUntil([&] { return isQuiet(document); });
  EXPECT_LE(first.height(), first.screen()->availableSize().height());
}

TEST_F(FirstScreen, NamesStayWholeBesideACalibrationAndA) {
  openDecoder();
  rest();
  window_.resize(1366, 700);
  pick("runtimeChoices", "llama.cpp");
  openCalibration();
  click(find("pin"));
  rest();
  EXPECT_GT(table().columnWidth(columnOf("name")),
            table().fontMetrics().horizontalAdvance("model.layers.10.self_attn.q_proj.weight"));
  EXPECT_FALSE(table().isColumnHidden(columnOf("Δ" + predictedKlMetric().key)));
}

TEST_F(FirstScreen, AModelWithoutACacheIsNotInvitedToCaptureOne) {
  DecoderFolder encoder = DecoderFolder::llama(2);
  encoder.config["model_type"] = R"("bert")";
  encoder.config["architectures"] = R"(["BertModel"])";
  openDecoder(encoder);
  showPage("KV cache");
  rest();
  EXPECT_EQ(label("kvDescription"),
            "The model's config.json describes an encoder, which keeps no KV cache.");
  EXPECT_THAT(label("kvPlaceholder"), testing::Not(Says("calibrate")));
}

using SmallFaults = FirstScreen;

TEST_F(SmallFaults, ExportsShortcutWorksFromATextField) {
  /// As a text field does on X11, but not on the platform of these tests.
  struct Emacs : QObject {
    bool eventFilter(QObject*, QEvent* event) override {
      if (event->type() == QEvent::ShortcutOverride) event->accept();
      return event->type() == QEvent::ShortcutOverride;
    }
  } emacs;
  openLlama();
  find("filter").installEventFilter(&emacs);
  press("Ctrl+F");
  press("Ctrl+E");
  EXPECT_TRUE(window_.findChild<ExportDialog*>());
}

TEST_F(SmallFaults, TheControlsShowWhatIsStored) {
  openLlama();
  choose(find("mode"), "Custom");
  const auto& search = find<QCheckBox>("search");
  setScheme("iq2_xxs");
  EXPECT_TRUE(search.isVisible() && search.isChecked() && !search.isEnabled());
  setScheme("q4_k");
  EXPECT_EQ(search.text(), "Search harder");
  press("Ctrl+L");
  auto& dialog = dialogOf<SchemeDialog>(window_);
  const Assignment& given = *results().assignment(document_.selection().tensor().value());
  ASSERT_TRUE(given.fallbackFrom);
  EXPECT_EQ(child<QLineEdit>(dialog, "schemeText").text(), toQString(toString(given.scheme)));
  click(child(dialog, "cancel"));

  setScheme("int4:scale=f32");
  document_.setPreparation({"compressed-tensors"});
  settle();
  const Scheme stored = results().assignment(*document_.selection().tensor())->scheme.value();
  ASSERT_NE(stored.scale, document_.recipe().defaultScheme->scale);
  EXPECT_THAT(find<QComboBox>("scale").currentText(), Says(toQString(toString(stored.scale))));
}

TEST_F(SmallFaults, SignedCodesLieAroundZeroAndTheSweepExplainsItsMark) {
  openLlama();
  document_.setDefaultScheme(parseChoice("q8_0"));
  settle();
  const Bars& bars = find<HistogramPlot>("codePlot").bars();
  EXPECT_EQ(bars.edges.front(), -128.5);
  EXPECT_DOUBLE_EQ(
      bars.percents.at(128 + 127),
      100.0 * statistics(*document_.selection().tensor()).codeUse.at(127) / bars.total);
  EXPECT_EQ(bars.percents.front(), 0) << "no weight gets -128";
  showPage("Sweep");
  waitUntil([&] { return find("sweepFootnote").isVisible(); });
}

TEST_F(SmallFaults, TheThemeFollowsTheDesktopUntilTheUserDiffers) {
  const auto changeDesktop = [this] {
    QEvent change(QEvent::ThemeChange);
    QApplication::sendEvent(window_.windowHandle(), &change);
    QApplication::processEvents();
  };
  applyTheme(true);  // As under a desktop that was dark, and is now light.
  changeDesktop();
  EXPECT_FALSE(theme().dark);
  press("Ctrl+D");
  changeDesktop();
  EXPECT_TRUE(theme().dark);
  press("Ctrl+D");
  EXPECT_FALSE(preferences::darkTheme());
}

TEST_F(SmallFaults, HelpShowsTheManual) {
  openMenu("Help");
  clickEntry("Manual");
  auto& manual = find<QTextBrowser>("manual");
  EXPECT_THAT(manual.toPlainText(), Says("walk-through"));
  manual.setSource(QUrl("window.md#preferences"));
  EXPECT_GT(manual.verticalScrollBar()->value(), 0);
}

}  // namespace
}  // namespace quantscope::test
