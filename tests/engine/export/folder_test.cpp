// What all exported folders share: their files, and that nothing is lost.

#include <sys/resource.h>

#include <nlohmann/json.hpp>

#include "engine/export/time_left.h"
#include "engine/session/open_model.h"
#include "engine/writers/output_folder.h"
#include "tests/engine/export/export_fixture.h"

namespace quantscope::test {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Key;

/// Lowers a limit of the process while it lives.
class Limit {
 public:
  Limit(int resource, rlim_t value) : resource_(resource) {
    getrlimit(resource, &old_);
    const rlimit lower{value, old_.rlim_max};
    setrlimit(resource, &lower);
  }
  ~Limit() { setrlimit(resource_, &old_); }

 private:
  int resource_;
  rlimit old_{};
};

class ExportedFolder : public ExportFixture {
 protected:
  ModelPointer model_ = makeFolder(llamaTensors());
  const Recipe nf4_ = recipeFrom("nf4");
  const Recipe fp4_ = recipeFrom("fp4");
  const Destination out_{"out", "bitsandbytes", true};
};

TEST_F(ExportedFolder, KeepsConfigsAndTokenizersAndNothingElse) {
  const fs::path source = folder_ / "source";
  create_directory(source / "additional_chat_templates");
  for (const char* name : {"merges.txt", "generation_config.json", "LICENSE", "tokenizer.model",
                           "additional_chat_templates/tools.jinja", "hf_token.txt", "train.py",
                           "optimizer.pt", "quantize_config.json"}) {
    writeFile(source / name, name);
  }
  writeFile(source / "config.json", R"({"model_type": "NaN", "limit": [0.5, Infinity]})");
  exportAs(openModel(source), nf4_, out_);
  const auto files = filesUnder(folder_ / "out");
  EXPECT_THAT(
      files,
      ElementsAre(Key("LICENSE"), Key("additional_chat_templates/tools.jinja"), Key("config.json"),
                  Key("generation_config.json"), Key("merges.txt"), Key("model.safetensors"),
                  Key("quantscope_export.json"), Key("tokenizer.json"), Key("tokenizer.model")));
  EXPECT_EQ(files.at("merges.txt"), "merges.txt");
  EXPECT_THAT(files.at("config.json"), HasSubstr("0.5,\n    Infinity\n"));
  EXPECT_THAT(files.at("config.json"), HasSubstr(R"("model_type": "NaN")"));
  exportAs(openModel(source), fp4_, out_);
}

TEST_F(ExportedFolder, IsShardedWithAnIndexWhenLargeAndHoldsFewFilesOpen) {
  std::vector<MemoryTensor> tensors;
  tensors.reserve(80);
  for (int i = 0; i < 80; ++i) {
    tensors.push_back(randomTensor("layer." + std::to_string(i) + ".weight", {32, 64}));
  }
  const auto model = makeFolder(tensors, "{}", "many");
  const auto open = std::distance(fs::directory_iterator("/proc/self/fd"), {});
  const Limit descriptors(RLIMIT_NOFILE, open + 16);
  const ExportPlan plan = exportAs(model, nf4_, {"out", "bitsandbytes", false, false, 3000});
  expectPlannedValues(plan, "out");
  const Json index = Json::parse(readFile(folder_ / "out/model.safetensors.index.json"));
  EXPECT_EQ(index.at("weight_map").size(), 4 * 80U);
  EXPECT_EQ(index.at("weight_map").at("layer.79.weight.absmax"),
            "model-00040-of-00040.safetensors");

  EXPECT_THAT(errorOf(openModel(folder_ / "out/model-00002-of-00040.safetensors"), nf4_,
                      {"part", "simulated"}),
              HasSubstr("one of 40 shards"));

  // No shard of the earlier export stays behind.
  EXPECT_EQ(exportAs(model, nf4_, out_).files.size(), 4U);
}

TEST_F(ExportedFolder, WritesTiedWeightsOnce) {
  std::vector<MemoryTensor> tensors = llamaTensors();
  tensorNamed(tensors, "lm_head.weight").bytes =
      tensorNamed(tensors, "model.embed_tokens.weight").bytes;
  const auto hasHead = [&](const ModelPointer& model) {
    exportAs(model, nf4_, {"out", "simulated", true});
    return openModel(folder_ / "out")->find("lm_head.weight").has_value();
  };
  EXPECT_TRUE(hasHead(model_));
  EXPECT_TRUE(hasHead(makeFolder(tensors, R"({"tie_word_embeddings": false})", "untied")));
  EXPECT_FALSE(hasHead(makeFolder(tensors, "{}", "tied")));
  EXPECT_EQ(Json::parse(readFile(folder_ / "out/config.json")).at("tie_word_embeddings"), true);
}

TEST_F(ExportedFolder, ReplacesOnlyAnEmptyFolderOrAnExportAndThatOnlyOnRequest) {
  create_directory(folder_ / "out");
  exportAs(model_, nf4_, {"out/", "bitsandbytes"});
  const auto before = filesUnder(folder_ / "out");
  EXPECT_THAT(errorOf(model_, fp4_, {"out", "bitsandbytes"}), HasSubstr("--force"));
  writeFile(folder_ / "out/notes.md", "mine");
  EXPECT_THAT(errorOf(model_, fp4_, out_), HasSubstr("notes.md"));
  remove(folder_ / "out/notes.md");
  EXPECT_EQ(filesUnder(folder_ / "out"), before);

  permissions(folder_ / "out", fs::perms::owner_all);
  create_directory_symlink("out", folder_ / "link");
  exportAs(model_, fp4_, {"link", "bitsandbytes", true});
  EXPECT_NE(filesUnder(folder_ / "out"), before);
  EXPECT_EQ(status(folder_ / "out").permissions(), fs::perms::owner_all);
  EXPECT_THAT(filesIn(folder_), ElementsAre("link", "out", "source"));

  makeFolder(llamaTensors(), "{}", "other");
  writeFile(folder_ / "file", "mine");
  EXPECT_THAT(errorOf(model_, nf4_, {"other", "bitsandbytes", true}), HasSubstr("did not export"));
  EXPECT_THAT(errorOf(model_, nf4_, {"file", "bitsandbytes", true}), HasSubstr("is not a folder"));
  EXPECT_EQ(readFile(folder_ / "file"), "mine");
}

TEST_F(ExportedFolder, KnowsARecordOfVersion1AndRefusesANewerOne) {
  fs::copy(dataPath("exports/version1"), folder_ / "out");
  writeFile(folder_ / "out/model.safetensors", "old");
  exportAs(model_, nf4_, out_);
  writeFile(folder_ / "out/quantscope_export.json", R"({"version": 2})");
  EXPECT_THAT(errorOf(model_, nf4_, out_), HasSubstr("newer Quantscope"));
}

TEST_F(ExportedFolder, AFileThatWasChangedSinceIsNeverReplaced) {
  exportAs(model_, nf4_, out_);
  for (const char* name : {"tokenizer.json", "config.json", "model.safetensors"}) {
    const fs::path file = folder_ / "out" / name;
    const std::string written = readFile(file);
    std::string edited = written;
    edited.back() ^= 1;
    const auto time = last_write_time(file);
    writeFile(file, edited);
    last_write_time(file, time);
    EXPECT_THAT(errorOf(model_, fp4_, out_),
                HasSubstr(std::string(name) + "', which has been changed since the export"));
    EXPECT_EQ(readFile(file), edited);
    writeFile(file, written);
  }
  remove(folder_ / "out/tokenizer.json");
  exportAs(model_, fp4_, out_);
}

TEST_F(ExportedFolder, WithoutChecksumsTheSourceAndTheTimesTellWhatWasChanged) {
  const fs::path record = folder_ / "out/quantscope_export.json";
  const auto exportAsOfOld = [&] {
    exportAs(model_, nf4_, out_);
    Json listed = Json::parse(readFile(record));
    EXPECT_EQ(listed.erase("crc32"), 1);
    writeFile(record, listed.dump());
  };
  const auto later = [&] { return last_write_time(record) + std::chrono::minutes(1); };
  exportAsOfOld();
  last_write_time(folder_ / "out/tokenizer.json", later());
  exportAsOfOld();

  for (const char* name : {"config.json", "model.safetensors"}) {
    last_write_time(folder_ / "out" / name, later());
    EXPECT_THAT(errorOf(model_, fp4_, out_), HasSubstr(std::string(name) + "', which seems"));
    last_write_time(folder_ / "out" / name, last_write_time(record));
  }
  writeFile(folder_ / "out/tokenizer.json", "edited");
  last_write_time(folder_ / "out/tokenizer.json", last_write_time(record));
  EXPECT_THAT(errorOf(model_, fp4_, out_), HasSubstr("tokenizer.json', which seems"));
}

TEST_F(ExportedFolder, NeverReplacesOrSurroundsItsInput) {
  exportAs(model_, nf4_, {"out", "simulated"});
  create_directory(folder_ / "links");
  for (const char* name : {"model.safetensors", "config.json"}) {
    create_symlink(folder_ / "out" / name, folder_ / "links" / name);
  }
  const auto before = filesUnder(folder_.path());
  for (const auto& [input, output] : {std::pair{"out", "out"},
                                      {"out", "source/../out/."},
                                      {"out", "."},
                                      {"links", "out"},
                                      {"links", "links"}}) {
    EXPECT_THAT(errorOf(openModel(folder_ / input), nf4_, {output, "bitsandbytes", true}),
                HasSubstr("the model's own files"))
        << input << " " << output;
  }
  EXPECT_THAT(errorOf(model_, nf4_, {"source/model.safetensors", "simulated", true}),
              HasSubstr("the model's own files"));
  EXPECT_EQ(filesUnder(folder_.path()), before);
}

TEST_F(ExportedFolder, NeedsTheFolderAboveItAndRoom) {
  EXPECT_THAT(errorOf(model_, nf4_, {"missing/out", "bitsandbytes"}), HasSubstr("does not exist"));
  EXPECT_THAT(fileErrorOf([&] { OutputFolder(folder_ / "out", false, {}).requireRoom(INT64_MAX); }),
              HasSubstr("No space left"));
  EXPECT_THAT(filesIn(folder_), ElementsAre("source"));
}

TEST_F(ExportedFolder, AFullDiskLeavesThePreviousExport) {
  exportAs(model_, nf4_, out_);
  const auto before = filesUnder(folder_.path());
  {
    const Limit size(RLIMIT_FSIZE, 20'000);
    EXPECT_THAT(errorOf(model_, fp4_, out_), HasSubstr("out/model.safetensors: cannot be written"));
  }
  EXPECT_EQ(filesUnder(folder_.path()), before);
  EXPECT_THAT(filesIn(folder_), ElementsAre("out", "source"));
}

TEST_F(ExportedFolder, AStopAtAnyMomentLeavesThePreviousExport) {
  exportAs(model_, nf4_, out_);
  const auto before = filesUnder(folder_ / "out");
  int moment = 0;
  for (bool stopped = true; stopped; ++moment) {
    ASSERT_EQ(filesUnder(folder_ / "out"), before) << moment;
    std::stop_source stop;
    int reports = 0;
    Task task(stop.get_token(), [&](Progress) {
      if (reports++ == moment) stop.request_stop();
    });
    try {
      exportModel(quantizer_, model_, fp4_, {folder_ / "out", "bitsandbytes", true, false, 30'000},
                  task);
      stopped = false;
    } catch (const Cancelled&) {
      EXPECT_THAT(filesIn(folder_), ElementsAre("out", "source"));
    }
  }
  EXPECT_GT(moment, 20);
  EXPECT_NE(filesUnder(folder_ / "out"), before);
}

TEST_F(ExportedFolder, SweepsWhatAKilledExportLeftButNotWhatARunningOneWrites) {
  OutputFolder running(folder_ / "running", false, {});
  running.file("part").reserve(1);
  const fs::path stale = folder_ / ".quantscope-0123456789abcdef.partial";
  create_directory(stale);
  writeFile(stale / "model.safetensors", "half");
  writeFile(folder_ / ".quantscope-mine.partial", "mine");
  exportAs(model_, nf4_, out_);
  running.commit();
  EXPECT_THAT(filesIn(folder_),
              ElementsAre(".quantscope-mine.partial", "out", "running", "source"));
}

TEST_F(ExportedFolder, SparesAFolderThatAppearsDuringTheWork) {
  OutputFolder late(folder_ / "out", true, {});
  create_directory(folder_ / "out");
  writeFile(folder_ / "out/thesis.tex", "mine");
  EXPECT_THAT(fileErrorOf([&] { late.commit(); }), HasSubstr("did not export"));
  EXPECT_EQ(readFile(folder_ / "out/thesis.tex"), "mine");
}

TEST(TimeLeftTest, FollowsTheRecentPace) {
  TimeLeft estimate;
  EXPECT_FALSE(estimate.update(0, {0, 10'000}));
  EXPECT_FALSE(estimate.update(0.5, {50, 10'000}));
  EXPECT_EQ(estimate.update(10, {1000, 10'000}), 90);
  std::optional<double> left;
  for (int second = 1; second <= 30; ++second) {
    left = estimate.update(10 + second, {1000 + 10 * second, 10'000});
  }
  EXPECT_EQ(left, 870);
  EXPECT_EQ(formatDuration(7.2), "8 s");
  EXPECT_EQ(formatDuration(185), "3 min 05 s");
  EXPECT_EQ(formatDuration(7199), "2 h 00 min");
}

}  // namespace
}  // namespace quantscope::test
