#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "engine/export/offers.h"
#include "engine/session/open_model.h"
#include "engine/session/project_request.h"
#include "engine/targets/prepare.h"
#include "tests/support/files.h"

namespace quantscope::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;

class ProjectFiles : public testing::Test {
 protected:
  ProjectFiles() {
    create_directories(home_);
    copy(dataPath("samples/gguf/f16.gguf"), home_ / "model.gguf");
    writeFile(home_ / "text.txt", "Once upon a time");
    project_.work.model = home_ / "model.gguf";
    project_.work.scored.path = home_ / "text.txt";
    project_.measured.basis =
        MeasuringBasis(*openModel(project_.work.model), "1.0").of(project_.work);
    ProjectFile(file_).write(project_);
  }

  static OpenedProject opened(const fs::path& file, const char* program = "1.0") {
    Task task;
    return OpenProjectRequest{file, {}, program}(task);
  }

  std::string refusalOf(const std::string& text) const {
    writeFile(file_, text);
    try {
      ProjectFile(file_).read();
    } catch (const FileError& error) {
      return error.what();
    }
    return "no refusal";
  }

  const TemporaryFolder folder_;
  const fs::path home_ = canonical(folder_.path()) / "home";
  const fs::path file_ = home_ / "work.quantscope";
  Project project_ = ProjectFile(dataPath("projects/version1.quantscope")).read();
};

TEST_F(ProjectFiles, Version1KeepsOpening) {
  const auto [work, view, measured] = ProjectFile(dataPath("projects/version1.quantscope")).read();
  EXPECT_TRUE(equivalent(work.model, dataPath("samples/gguf/f16.gguf")));
  EXPECT_EQ(work.setting,
            (Setting{{parseChoice("q5_0"), {{"*.attn_v.weight", parseChoice("q8_0")}}}, {"gguf"}}));
  EXPECT_EQ(work.pinned, Recipe{parseChoice("q4_0")});
  EXPECT_EQ(work.effort, Effort::High);
  EXPECT_EQ(work.scored, ScoredInput{.tokens = 1024});
  EXPECT_EQ(work.pages, R"({"budget":{"size":"90 MiB"}})");
  EXPECT_EQ(view, (Project::View{"Rules", "blk.0.attn_v.weight", false}));
  const Quality& quality = measured.figures.at(0).evaluation.quality;
  EXPECT_EQ(quality.divergence, 0.125);
  EXPECT_EQ(quality.top1Agreement, 0.875);
  EXPECT_FALSE(quality.perplexity);
}

TEST_F(ProjectFiles, ReadsWhatItWroteHoweverAnEditorSavesIt) {
  EXPECT_TRUE(ProjectFile(file_).read() == project_);
  std::string wide = "\xff\xfe";
  for (const char letter : readFile(file_)) {
    if (letter == '\n') wide += {'\r', 0};
    wide += {letter, 0};
  }
  writeFile(file_, wide);
  EXPECT_TRUE(ProjectFile(file_).read() == project_);
}

TEST_F(ProjectFiles, FindsItsFilesWhetherTheyMoveWithItOrStay) {
  rename(file_, folder_ / "alone.quantscope");
  const OpenedProject alone = opened(folder_ / "alone.quantscope");
  EXPECT_TRUE(alone.project == project_);

  rename(folder_ / "alone.quantscope", file_);
  rename(home_, folder_ / "moved");
  const OpenedProject together = opened(folder_ / "moved/work.quantscope");
  EXPECT_TRUE(equivalent(together.project.work.scored.path, folder_ / "moved/text.txt"));
  EXPECT_TRUE(together.isWhole && together.project.measured == project_.measured);
}

TEST_F(ProjectFiles, FiguresGoWithAnyChangeOfWhatTheyCameFrom) {
  ASSERT_EQ(opened(file_).project.measured.figures.size(), 1);
  EXPECT_TRUE(opened(file_, "1.1").project.measured.figures.empty());

  // A change that is seen only after the measuring must not be taken for the measured state.
  MeasuringBasis basis = opened(file_).basis;
  writeFile(home_ / "text.txt", "Twice upon a time");
  EXPECT_EQ(basis.of(project_.work), project_.measured.basis);
  const OpenedProject stale = opened(file_);
  EXPECT_TRUE(stale.project.measured.figures.empty());
  EXPECT_TRUE(stale.isWhole && stale.project.work == project_.work);
  EXPECT_THAT(stale.notices, ElementsAre(HasSubstr("has changed since")));
}

TEST_F(ProjectFiles, AModelThatNoLongerSuitsItsTargetOpensWithoutThat) {
  writeFile(home_ / "model.gguf", readFile(dataPath("samples/keras/model.keras")));
  const OpenedProject changed = opened(file_);
  EXPECT_FALSE(changed.isWhole);
  EXPECT_THAT(changed.notices, ElementsAre(HasSubstr("goes without its target")));
  EXPECT_EQ(changed.project.work.setting, Setting{project_.work.setting.recipe});
}

TEST_F(ProjectFiles, NeverReplacesWhatItHasNotSeen) {
  ProjectFile mine(file_);
  EXPECT_THROW(mine.write(project_), FileError);
  mine.write(mine.read());
  writeFile(file_, "another's");
  EXPECT_THROW(mine.write(project_), FileError);
  EXPECT_EQ(readFile(file_), "another's");
}

TEST_F(ProjectFiles, SaysWhatIsWrongWithAFile) {
  const std::string text = readFile(file_);
  const auto with = [&](const char* pointer, const nlohmann::json& value) {
    nlohmann::json changed = nlohmann::json::parse(text);
    changed[nlohmann::json::json_pointer(pointer)] = value;
    return changed.dump();
  };
  const std::map<std::string, std::string> cases{
      {"is empty", ""},
      {"truncated", text.substr(0, 200)},
      {"is not a project", R"({"version": 1})"},
      {"version 2, and this Quantscope reads version 1", with("/quantscope_project", 2)},
      {"needs a string for 'path'", with("/model/path", 3)},
      {"int99", with("/recipe/default", "int99")},
      {"needs 4 to 1000000 tokens", with("/scored/tokens", 0)},
      {"is of no input", with("/measured/figures/0/run", 0)},
      {"more than 256 figures", with("/measured/figures/256", 0)},
      {"the limit for a project is 16", text + std::string(Project::kMostBytes, ' ')}};
  for (const auto& [cause, content] : cases) {
    EXPECT_THAT(refusalOf(content), testing::AllOf(HasSubstr("work.quantscope"), HasSubstr(cause)));
  }
}

TEST(Offers, NameOnlyTargetsThatARuntimeLoadsTheModelFrom) {
  const auto namesFor = [](const char* model) {
    Task task;
    std::vector<std::string_view> names;
    for (const TargetOffer& offer : targetsOfferedFor(openModel(dataPath(model)), task)) {
      names.push_back(offer.target->name);
    }
    return names;
  };
  EXPECT_THAT(namesFor("samples/keras/model.keras"), ElementsAre("simulated"));
  EXPECT_THAT(namesFor("cases/vit_two_schemes"),
              ElementsAre("compressed-tensors", "bitsandbytes", "simulated"));
  EXPECT_EQ(namesFor("cases/token_in_tokenizer_config").front(), "gguf");
}

TEST(Offers, EveryTargetHoldsItsSizes) {
  Task task;
  for (const char* path : {"cases/token_in_tokenizer_config", "samples/keras/model.keras",
                           "samples/onnx/torch_export.onnx", "samples/xgboost/regressor.json"}) {
    const ModelPointer model = openModel(dataPath(path));
    for (const TargetOffer& offer : targetsOfferedFor(model, task)) {
      const Target& target = *offer.target;
      const auto sizes = sizesOfferedFor(prepare(model, {std::string(target.name)}, task));
      EXPECT_EQ(std::ranges::count(sizes, true, &SizeOffer::isUsual), 1) << target.name;
      for (const SizeOffer& size : sizes) EXPECT_NO_THROW(requireAccepted(target, size.recipe));
    }
  }
}

}  // namespace
}  // namespace quantscope::test
