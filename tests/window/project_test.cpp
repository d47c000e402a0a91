#include <sys/resource.h>

#include <QAbstractButton>
#include <QFileDialog>
#include <QLineEdit>
#include <QMessageBox>
#include <QProcess>
#include <QSpinBox>
#include <QTabBar>
#include <csignal>

#include "app/window/preferences.h"
#include "app/window/project_folder.h"
#include "app/window/project_keeper.h"
#include "app/window/rule_editor.h"
#include "tests/window/quality_fixture.h"
#include "widgets/common/wording.h"

namespace quantscope::test {
namespace {

namespace fs = std::filesystem;

/// A window as the program makes it.
struct Session {
  explicit Session(const std::optional<fs::path>& path = {}) {
    window.start(path);
    window.show();
    EXPECT_TRUE(QTest::qWaitForWindowActive(&window));
    rest();
  }

  void rest() {
    waitUntil([&] { return isQuiet(document); });
  }

  void setScheme(const QString& text) {
    type(child(window, "schemeText"), text);
    rest();
  }

  std::string scheme() const { return toString(document.recipe().defaultScheme); }
  QString banner() const {
    const auto& banner = child<Banner>(window);
    return banner.isVisible() ? banner.message() : QString();
  }

  Document document;
  MainWindow window{document};
};

void takeOffer(QWidget& window, const QString& text) { choose(child<Banner>(window), text); }

std::string schemeIn(const fs::path& project) {
  return exists(project) ? toString(ProjectFile(project).read().work.setting.recipe.defaultScheme)
                         : "";
}

/// No file grows beyond a few bytes while it lives.
class FullDisk {
 public:
  FullDisk() {
    getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit small{64, before_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &small);
  }
  ~FullDisk() {
    setrlimit(RLIMIT_FSIZE, &before_);
    std::signal(SIGXFSZ, handler_);
  }

 private:
  rlimit before_{};
  sighandler_t handler_ = std::signal(SIGXFSZ, SIG_IGN);
};

class Projects : public StandInTest {
 protected:
  Projects() {
    create_directory(model());
    DecoderFolder::llama(2).save(model());
  }

  void startOn(const std::optional<fs::path>& path) {
    window_.start(path);
    settle();
  }

  void saveUnder(const fs::path& file) {
    press("Ctrl+S");
    giveFile(file);
    waitUntil([&] { return window_.windowTitle().contains(fromPath(file.filename())); });
  }

  /// Leaves a project with the scheme int3, and its figure.
  void makeProject() {
    startOn(model());
    setScheme("int3");
    measured();
    saveUnder(named_);
    open({});
  }

  fs::path ownFile() const { return project_folder::fileOf(locationOf(model())); }
  QString banner() const { return find<Banner>().message(); }

  const fs::path named_ = folder_ / "work.quantscope";
};

/// The other half of the test below, which runs it in a process of its own.
TEST(DISABLED_DoomedWindow, Works) {
  const fs::path folder = qgetenv("STAND_IN_FOLDER").toStdString();
  qputenv("QUANTSCOPE_PYTHON", realPython().value().c_str());
  Session doomed(folder / "model");
  QWidget& window = doomed.window;
  pickItem(child(window, "target"), "gguf");
  doomed.rest();
  click(child(window, "pin"));
  click(child(window, "loadImatrix"));
  auto& name = child<QLineEdit>(dialogOf<QFileDialog>(window), "fileNameEdit");
  name.setText(fromPath(folder / "imatrix"));
  QTest::keyClick(&name, Qt::Key_Return);
  doomed.rest();
  pressIn(window, "Alt+2");
  waitUntil([&] { return child(window, "tokenCount").isVisible(); });
  type(child(window, "tokenCount"), "512");
  doomed.setScheme("q5_1");
  waitUntil([&] { return child<QualityMeter>(window).isAtRest(); });
  writeFile(folder / "figure", child<QualityReadout>(window).value().toStdString());
  QApplication::exec();
}

TEST_F(Projects, AKilledWindowComesBackWithItsWork) {
  writeFile(folder_ / "imatrix", asImatrix({{kMatrix, std::vector(64, 2.0F)}}));
  const Variable home("QUANTSCOPE_TEST_HOME", qgetenv("XDG_DATA_HOME").toStdString());
  QProcess doomed;
  doomed.setProcessChannelMode(QProcess::ForwardedErrorChannel);
  doomed.start(QApplication::applicationFilePath(),
               {"--gtest_also_run_disabled_tests", "--gtest_filter=*DoomedWindow.*"});
  waitUntil([&] {
    if (doomed.state() == QProcess::NotRunning) throw std::runtime_error(doomed.readAll());
    return exists(folder_ / "figure") && schemeIn(ownFile()) == "q5_1" &&
           ProjectFile(ownFile()).read().measured.figures.size() == 2;
  });
  doomed.kill();
  ASSERT_TRUE(doomed.waitForFinished());
  ASSERT_EQ(doomed.exitCode(), SIGKILL);

  meter().setLive(false);  // So that any figure is the saved one.
  const auto evaluations = countOf("evaluate");
  startOn(std::nullopt);
  EXPECT_EQ(document_.setting(),
            (Setting{{parseChoice("q5_1")}, {"gguf", locationOf(folder_ / "imatrix")}}));
  EXPECT_EQ(find<QAbstractButton>("pin").text(), "Unpin A: q4_0");
  EXPECT_TRUE(find("qualityPage").isVisible());
  EXPECT_FALSE(find("welcome").isVisible());
  EXPECT_EQ(meter().input().tokens, 512);
  EXPECT_EQ(header().value().toStdString(), readFile(folder_ / "figure"));
  EXPECT_THAT(header().detail(), Says("A "));
  EXPECT_FALSE(header().isStale());
  EXPECT_EQ(countOf("evaluate"), evaluations);

  setScheme("q4_1");
  EXPECT_TRUE(header().isStale());
  waitUntil([&] { return schemeIn(ownFile()) == "q4_1"; });
}

TEST_F(Projects, WhatEndedAWindowAtItsStartIsOfferedButNotOpened) {
  Session(model()).setScheme("int3");
  steer("hold");
  const auto evaluations = countOf("evaluate");
  QProcess program;
  program.start(QApplication::applicationDirPath() + "/quantscope", {});
  waitUntil([&] { return countOf("evaluate") > evaluations; });
  program.kill();
  ASSERT_TRUE(program.waitForFinished());
  letGo();

  startOn(std::nullopt);
  EXPECT_TRUE(find("welcome").isVisible());
  EXPECT_THAT(banner(), Says("ended unexpectedly"));
  EXPECT_EQ(Session(model()).scheme(), "int4") << "the setting may have been the cause";
  takeOffer(window_, "Open it again");
  settle();
  EXPECT_EQ(toString(document_.recipe().defaultScheme), "int3");
}

TEST_F(Projects, EachModelKeepsItsOwnWorkUntilTheUserStartsAfresh) {
  startOn(model());
  pickItem(find("target"), "gguf");
  settle();
  find<RuleEditor>().usePreset("Q3_K_M");
  settle();
  document_.pageStates().setChoicesOf("page", {{"size", 3}});
  const Setting worked = document_.setting();
  dropOn(window_, dataPath("samples/gguf/f16.gguf"));
  settle();
  setScheme("int8");
  EXPECT_TRUE(document_.pageStates().choicesOf("page").isEmpty());

  dropOn(window_, model() / "../model/");
  settle();
  EXPECT_EQ(document_.setting(), worked);
  EXPECT_TRUE(document_.recipe().rules.at(0).ofPreset);
  EXPECT_EQ(document_.pageStates().choicesOf("page")["size"], 3);
  takeOffer(window_, "Start afresh");
  settle();
  EXPECT_EQ(document_.setting(), Setting{{parseChoice("int4")}});
  press("Ctrl+Z");
  settle();
  EXPECT_EQ(document_.setting(), worked);
}

TEST_F(Projects, ANamedOneFollowsTheWorkAndOpensInBothPrograms) {
  {
    Session first(model());
    pressIn(first.window, "Ctrl+S");
    auto& name = child<QLineEdit>(dialogOf<QFileDialog>(first.window), "fileNameEdit");
    name.setText(fromPath(folder_ / "work"));
    QTest::keyClick(&name, Qt::Key_Return);
    type(child(first.window, "schemeText"), "int5");
    pressIn(first.window, "Ctrl+Q");
    EXPECT_FALSE(first.window.isVisible());
  }
  startOn(std::nullopt);
  EXPECT_THAT(window_.windowTitle(), Says("work.quantscope"));
  EXPECT_EQ(toString(document_.recipe().defaultScheme), "int5");

  const auto run = [](const QStringList& arguments) {
    QProcess cli;
    cli.setProcessChannelMode(QProcess::MergedChannels);
    cli.start(QApplication::applicationDirPath() + "/quantscope-cli", arguments);
    EXPECT_TRUE(cli.waitForFinished());
    return QString(cli.readAll());
  };
  const QString project = fromPath(named_);
  EXPECT_THAT(run({"analyze", project}),
              testing::AllOf(Says("int5"), Says(figure("total/sqnr_db"))));
  EXPECT_THAT(run({"analyze", project, "--scheme", "int8"}), testing::Not(Says("int5")));
  EXPECT_THAT(run({"info", project}), Says(kMatrix));
  EXPECT_THAT(run({"calibrate", project, "-o", project, "--force"}), Says("is the project"));
}

TEST_F(Projects, AMovedModelCanBeLocated) {
  makeProject();
  const std::string before = readFile(named_);
  rename(model(), folder_ / "moved");
  open(named_);
  EXPECT_THAT(banner(), Says("The project's model does not open"));
  EXPECT_EQ(readFile(named_), before);

  takeOffer(window_, "Locate its folder…");
  giveFile(folder_ / "moved");
  waitUntil([&] { return ProjectFile(named_).read().work.model.filename() == "moved"; });
  EXPECT_EQ(toString(document_.recipe().defaultScheme), "int3");
}

TEST_F(Projects, TheFiguresOfAChangedModelAreNotShown) {
  makeProject();
  meter().setLive(false);
  open(named_);
  EXPECT_TRUE(meter().readings().current);
  open({});

  const fs::path weights = model() / "model.safetensors";
  const auto modified = last_write_time(weights);
  std::string bytes = readFile(weights);
  bytes[bytes.size() - 4] ^= 1;
  writeFile(weights, bytes);
  last_write_time(weights, modified);
  open(named_);
  EXPECT_THAT(banner(), Says("saved figures are not shown"));
  EXPECT_FALSE(meter().readings().current);
  EXPECT_EQ(toString(document_.recipe().defaultScheme), "int3");
}

TEST_F(Projects, OneThatLacksItsCalibrationIsNotWrittenOver) {
  startOn(model());
  openCalibration();
  saveUnder(named_);
  open({});
  const std::string before = readFile(named_);
  remove(folder_ / "calibration.safetensors");
  open(named_);
  EXPECT_THAT(banner(), Says("calibration.safetensors, which is not there"));
  setScheme("int6");
  waitUntil([&] { return banner().contains("goes on in"); });
  EXPECT_EQ(schemeIn(toPath(preferences::lastOpened())), "int6");
  EXPECT_EQ(readFile(named_), before);
}

TEST_F(Projects, ADamagedOrLaterFileIsKeptAndTheModelOpens) {
  window_.start(std::nullopt);
  for (const char* content : {R"({"quantscope_project": 2})", R"({"quantscope_pro)"}) {
    writeFile(named_, content);
    open(named_);
    EXPECT_THAT(banner(), Says("work.quantscope: "));
    EXPECT_EQ(readFile(named_), content);

    writeFile(ownFile(), content);
    open(model());
    EXPECT_THAT(banner(), Says("earlier work cannot be read"));
    EXPECT_EQ(readFile(toPath(preferences::recentModels().front().path)), content);
    waitUntil([&] { return schemeIn(ownFile()) == "int4"; });
    open({});
  }
}

TEST_F(Projects, AFullDiskSparesTheFileAndIsToldOf) {
  makeProject();
  meter().setLive(false);  // A runner would inherit the limit.
  open(named_);
  {
    const FullDisk full;
    setScheme("int6");
    waitUntil([&] { return window_.windowTitle().contains("not saved"); });
    EXPECT_THAT(banner(), Says("Your work is not saved"));
    press("Ctrl+Q");
    click(*dialogOf<QMessageBox>(window_).button(QMessageBox::Cancel));
    dropOn(window_, dataPath("samples/gguf/f16.gguf"));
    click(*dialogOf<QMessageBox>(window_).button(QMessageBox::Cancel));
    EXPECT_EQ(schemeIn(named_), "int3");
  }
  waitUntil([&] { return !window_.windowTitle().contains("not saved"); });
  EXPECT_EQ(schemeIn(named_), "int6");
  EXPECT_FALSE(find("banner").isVisible());
}

TEST_F(Projects, TwoWindowsBothKeepTheirWork) {
  makeProject();
  open(named_);
  EXPECT_TRUE(child(Session().window, "welcome").isVisible());
  {
    Session second(named_);
    EXPECT_EQ(second.scheme(), "int3");
    EXPECT_THAT(second.banner(), Says("Another window"));
    second.setScheme("int8");
  }
  const fs::path copy = toPath(preferences::recentModels().front().path);
  setScheme("int6");
  waitUntil([&] { return schemeIn(named_) == "int6"; });
  EXPECT_EQ(schemeIn(copy), "int8");

  // Nor is an edit from outside lost.
  const std::string edited = readFile(named_) + "\n";
  writeFile(named_, edited);
  setScheme("int7");
  waitUntil([&] { return banner().contains("was changed by another program"); });
  EXPECT_EQ(readFile(named_), edited);
}

TEST_F(Projects, AComparisonLeavesTheProjectAsItWas) {
  makeProject();
  open(named_);
  const Project::Work before = ProjectFile(named_).read().work;
  press("Ctrl+M");
  giveFile(model() / "model.safetensors");
  waitUntil([this] { return document_.fixed() != nullptr; });
  settle();
  EXPECT_TRUE(find<ProjectKeeper>().saveNow());
  EXPECT_TRUE(ProjectFile(named_).read().work == before);
  openMenu("File");
  clickEntry("End the comparison");
  settle();
  setScheme("int6");
  waitUntil([&] { return schemeIn(named_) == "int6"; });
}

}  // namespace
}  // namespace quantscope::test
