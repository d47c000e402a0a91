// Knowing before writing, and what an export that is interrupted leaves.

#include <gmock/gmock.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <set>
#include <thread>

#include "tests/cli/program.h"
#include "tests/support/files.h"

namespace quantscope::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;

std::set<std::string> namesIn(const fs::path& folder) {
  std::set<std::string> names;
  for (const auto& entry : fs::directory_iterator(folder)) names.insert(entry.path().filename());
  return names;
}

TEST(CliExport, ADryRunWritesNothingAndTellsTheExactSize) {
  const TemporaryFolder folder;
  std::vector<std::string> command{"export",    "--sample", "--format",
                                   "simulated", "-o",       folder / "out"};
  command.emplace_back("--dry-run");
  const nlohmann::json planned = cliJson(command).at("output");
  const Ending listing = runCli(command);
  EXPECT_THAT(namesIn(folder.path()), ElementsAre());
  EXPECT_EQ(planned.at("dry_run"), true);
  EXPECT_THAT(listing.out,
              testing::ContainsRegex("model.norm.weight +keep +512 B +\\+368 B +norm"));
  EXPECT_THAT(listing.out, HasSubstr("Would write"));

  command.pop_back();
  EXPECT_EQ(cliJson(command).at("output").at("bytes"), planned.at("bytes"));
  std::uintmax_t total = 0;
  for (const auto& file : planned.at("files")) {
    EXPECT_EQ(file_size(folder / "out" / file.at("name").get<std::string>()), file.at("bytes"));
    total += file.at("bytes").get<std::uintmax_t>();
  }
  EXPECT_EQ(total, planned.at("bytes"));
}

TEST(CliExport, ADryRunRefusesWhatTheExportWould) {
  const TemporaryFolder folder;
  const Ending ending = runCli({"export", "--sample", "-o", folder / "absent/out.h5", "--dry-run"});
  EXPECT_EQ(ending.status, 1);
  EXPECT_THAT(ending.err, HasSubstr("does not exist"));
}

TEST(CliExport, ASavedPresetGivesTheSameResults) {
  const TemporaryFolder folder;
  const auto preset =
      cliJson({"analyze", "--sample", "--recipe", "Q4_K_M", "--save-recipe", folder / "mix.json"});
  EXPECT_EQ(cliJson({"analyze", "--sample", "--recipe", folder / "mix.json"}), preset);
}

TEST(CliExport, FallbacksAreListedWithTheirCostAndStrictRefusesThem) {
  const TemporaryFolder folder;
  std::vector<std::string> command{"export",   dataPath("samples/awkward/odd_shapes.safetensors"),
                                   "--scheme", "q4_0",
                                   "-o",       folder / "out.safetensors",
                                   "--strict"};
  EXPECT_EQ(runCli(command).status, 1);
  EXPECT_THAT(namesIn(folder.path()), ElementsAre());

  command.insert(command.end(), {"--dry-run", "--json"});
  const Ending ending = runCli(command);
  EXPECT_EQ(ending.status, 1);
  EXPECT_THAT(ending.err, HasSubstr("allows no fall-back"));
  int fallbacks = 0;
  const nlohmann::json report = nlohmann::json::parse(ending.out);
  for (const auto& deviation : report.at("output").at("deviations")) {
    if (deviation.at("fallback_from") != "q4_0") continue;
    ++fallbacks;
    EXPECT_THAT(deviation.at("reason").get<std::string>(), HasSubstr("do not divide"));
    EXPECT_NEAR(deviation.at("extra_bytes").get<double>(),
                deviation.at("bytes").get<double>() * (1 - 4.5 / 16), 1);
  }
  EXPECT_GT(fallbacks, 0);
  EXPECT_EQ(fallbacks, report.at("total").at("fallback_tensors"));

  EXPECT_EQ(
      runCli({"export", "--sample", "--format", "simulated", "--dry-run", "--shard-size", "big"})
          .status,
      2);

  // Tensors that are kept by the default rule are no fall-backs.
  EXPECT_EQ(runCli({"export", "--sample", "--format", "hdf5", "--strict", "--dry-run"}).status, 0);
}

/// Exports 4 GiB of zeros over an earlier export.
class InterruptedExport : public testing::Test {
 protected:
  InterruptedExport() {
    std::string header = "{";
    constexpr std::int64_t kEach = std::int64_t{1} << 20;
    constexpr std::int64_t kTensors = 4096;
    for (std::int64_t i = 0; i < kTensors; ++i) {
      header +=
          nlohmann::json(std::to_string(i)).dump() + ":" +
          nlohmann::json(
              {{"dtype", "U8"}, {"shape", {kEach}}, {"data_offsets", {i * kEach, (i + 1) * kEach}}})
              .dump() +
          ",";
    }
    header.back() = '}';
    const std::uint64_t length = header.size();
    writeFile(source_, std::string(reinterpret_cast<const char*>(&length), 8) + header);
    resize_file(source_, 8 + length + kTensors * kEach);
    exportSmall();
    before_ = readFile(out_ / "model.safetensors");
  }

  void exportSmall() const {
    cliJson({"export", dataPath("samples/safetensors/transformer_f16.safetensors"), "--format",
             "simulated", "-o", out_, "--force"});
  }

  /// Sends the signal once a first shard is complete, and expects the program to end by it.
  void interruptWith(int signal) const {
    std::vector<std::string> words{
        fs::read_symlink("/proc/self/exe").replace_filename("quantscope-cli"),
        "export",
        source_,
        "--format",
        "simulated",
        "-o",
        out_,
        "--force",
        "--backend",
        "cpu",
        "--shard-size",
        "1MiB"};
    std::vector<char*> argv(words.size() + 1);
    std::ranges::transform(words, argv.begin(), [](std::string& word) { return word.data(); });
    // A shell starts a job in the background with Ctrl-C ignored.
    const auto inherited = std::signal(SIGINT, SIG_DFL);
    pid_t child = 0;
    const int error = posix_spawn(&child, argv[0], nullptr, nullptr, argv.data(), environ);
    std::signal(SIGINT, inherited);
    ASSERT_EQ(error, 0);
    int status = 0;
    while (!hasPartialShard()) {
      ASSERT_EQ(waitpid(child, &status, WNOHANG), 0) << "it ended first";
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    kill(child, signal);
    waitpid(child, &status, 0);
    EXPECT_TRUE(WIFSIGNALED(status) && WTERMSIG(status) == signal) << status;
    EXPECT_THAT(namesIn(out_), ElementsAre("model.safetensors", "quantscope_export.json"));
    EXPECT_EQ(readFile(out_ / "model.safetensors"), before_);
  }

  bool hasPartialShard() const {
    return std::ranges::any_of(namesIn(folder_.path()), [&](const std::string& name) {
      return exists(folder_ / name / "model-00001-of-04096.safetensors");
    });
  }

  TemporaryFolder folder_;
  TemporaryFolder inputs_;
  fs::path source_ = inputs_ / "zeros.safetensors";
  fs::path out_ = folder_ / "out";
  std::string before_;
};

TEST_F(InterruptedExport, CtrlCLeavesOnlyThePreviousOutput) {
  interruptWith(SIGINT);
  EXPECT_THAT(namesIn(folder_.path()), ElementsAre("out"));
}

TEST_F(InterruptedExport, AKillLeavesThePreviousOutputAndTheNextExportSweepsTheRest) {
  interruptWith(SIGKILL);
  EXPECT_THAT(namesIn(folder_.path()), ElementsAre(testing::StartsWith(".quantscope-"), "out"));
  exportSmall();
  EXPECT_THAT(namesIn(folder_.path()), ElementsAre("out"));
}

}  // namespace
}  // namespace quantscope::test
