#include "app/window/recipe_file.h"

#include <QClipboard>
#include <QJsonDocument>
#include <QJsonObject>
#include <QProcess>
#include <QPushButton>

#include <QFileDialog>
#include "app/window/equivalent_command.h"
#include "engine/saved/recipe_json.h"
#include "tests/support/files.h"
#include "tests/window/window_fixture.h"
#include "widgets/common/banner.h"

namespace quantscope::test {
namespace {

QByteArray runInShell(const QString& command) {
  QProcess shell;
  QProcessEnvironment environment = QProcessEnvironment::systemEnvironment();
  environment.insert("PATH", QApplication::applicationDirPath() + ":" + environment.value("PATH"));
  shell.setProcessEnvironment(environment);
  shell.start("bash", {"-c", command});
  EXPECT_TRUE(shell.waitForFinished(120'000));
  EXPECT_EQ(shell.exitCode(), 0) << shell.readAllStandardError().toStdString();
  return shell.readAllStandardOutput();
}

class RecipeFiles : public WindowTest {
 protected:
  void editRules() {
    openFormula();
    clickRow(kLayer1);
    giveScheme("int8");
  }

  void expectCopiedCommandToAgree() {
    waitUntil([] { return !QApplication::clipboard()->text().isEmpty(); });
    const QByteArray printed = runInShell(QApplication::clipboard()->text() + " --json");
    const QJsonValue total = QJsonDocument::fromJson(printed)["total"];
    EXPECT_EQ(total["bytes"].toInteger(), results().totals()->bytes);
    EXPECT_NEAR(total["sqnr_db"].toDouble(), *results().totals()->statistics.sqnrDb(), 1e-4);
    QApplication::clipboard()->clear();
  }

  const TemporaryFolder folder_;
};

TEST_F(RecipeFiles, SaveAndLoadAgain) {
  editRules();
  const Recipe saved = document_.recipe();
  press("Ctrl+Alt+S");
  giveFile(folder_ / "mix");
  waitUntil([this] { return window_.windowTitle().contains("mix.json – "); });
  EXPECT_EQ(loadRecipe(folder_ / "mix.json"), saved);

  setScheme("int2");
  EXPECT_THAT(window_.windowTitle(), Says("mix.json*"));
  press("Ctrl+R");
  giveFile(folder_ / "mix.json");
  waitUntil([&] { return document_.recipe() == saved; });
  EXPECT_THAT(window_.windowTitle(), Says("mix.json – "));

  writeFile(folder_ / "new.json", R"({"version": 2})");
  press("Ctrl+R");
  giveFile(folder_ / "new.json");
  waitUntil([this] { return find("banner").isVisible(); });
  EXPECT_THAT(find<Banner>().message(), Says("new.json: is a recipe of version 2"));
  EXPECT_EQ(document_.recipe(), saved);
}

TEST_F(RecipeFiles, SavingNeverReplacesAFileOfTheModel) {
  copy(dataPath("cases/token_in_tokenizer_config"), folder_ / "model");
  const auto before = filesUnder(folder_ / "model");
  open(folder_ / "model");
  press("Ctrl+Alt+S");
  // As after the dialog's own question whether to replace the file.
  auto& dialog = dialogOf<QFileDialog>(window_);
  dialog.setOption(QFileDialog::DontConfirmOverwrite);
  giveFile(folder_ / "model/config.json");
  waitUntil([this] { return find("banner").isVisible(); });
  EXPECT_THAT(find<Banner>().message(), Says("is one of the model's own files"));
  EXPECT_TRUE(filesUnder(folder_ / "model") == before);
}

TEST_F(RecipeFiles, NoOutputReplacesTheRecipeOrItsCodebook) {
  writeFile(folder_ / "levels.json", "[-1, -0.25, 0.25, 1]");
  writeFile(folder_ / "mix.json", R"({"version": 1, "default": "kbit2:codebook=levels.json"})");
  const auto before = filesUnder(folder_.path());
  openFormula();
  press("Ctrl+R");
  giveFile(folder_ / "mix.json");
  waitUntil([this] { return window_.windowTitle().contains("mix.json – "); });
  settle();

  const auto expectRefusal = [this](const char* name, const char* reason) {
    dialogOf<QFileDialog>(window_).setOption(QFileDialog::DontConfirmOverwrite);
    giveFile(folder_ / name);
    waitUntil([this] { return isQuiet(document_); });
    EXPECT_THAT(find<Banner>().message(), Says(reason));
  };
  openMenu("Share");
  clickEntry("JSON");
  expectRefusal("mix.json", "is the recipe of this report");
  press("Ctrl+Alt+Shift+S");
  expectRefusal("levels.json", "is a codebook of this recipe");
  EXPECT_TRUE(filesUnder(folder_.path()) == before);
}

TEST_F(RecipeFiles, TheCopiedCommandGivesTheSameFigures) {
  const auto model = folder_ / "it's $(a) `model`\n!.safetensors";
  copy_file(dataPath("samples/safetensors/transformer_f32.safetensors"), model);
  open(model);
  click(find("all"));
  setScheme("int3:b64:scale=f32");
  QApplication::clipboard()->clear();
  press("Ctrl+Shift+C");
  expectCopiedCommandToAgree();

  giveScheme("kbit5");
  press("Ctrl+Shift+C");
  giveFile(folder_ / "a b;.json");
  expectCopiedCommandToAgree();
}

TEST(ShellQuoting, GivesBackEveryWordFromOneHarmlessLine) {
  for (const std::string word :
       {"", "plain", "a b", "it's", "$(x)`y`\\", "~*?!#=", "模型", "\n\x1b[2J'\t1", "\xff"}) {
    const std::string quoted = shellQuoted(word);
    EXPECT_TRUE(std::ranges::none_of(quoted, [](char c) { return c >= 0 && c < ' '; }));
    EXPECT_EQ(runInShell("printf '<%s>' " + QString::fromStdString(quoted)).toStdString(),
              "<" + word + ">");
  }
}

}  // namespace
}  // namespace quantscope::test
