// Every kind of output, under the faults of tests/faults/faults.cpp at random moments.
// To add a kind, add a row to kWritings.

#include <gmock/gmock.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <future>
#include <map>
#include <optional>
#include <sstream>

#include "tests/cli/program.h"
#include "tests/support/files.h"
#include "tests/support/random_case.h"
#include "tests/support/variable.h"

namespace quantscope::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::IsEmpty;
using Files = std::map<std::string, std::string>;

struct Writing {
  const char* name;
  const char* command;
  const char* input;  ///< Below tests/data.
  const char* output;
  const char* options;
  const char* earlier;  ///< The options that make the output which is to be replaced.
};

void PrintTo(const Writing& writing, std::ostream* out) { *out << writing.name; }

// Between them they read every format too.
constexpr Writing kWritings[] = {
    {"Safetensors", "export", "samples/safetensors/sharded", "out.safetensors", "", "--scheme nf4"},
    {"Hdf5", "export", "samples/pytorch/state_dict.pt", "out.h5", "", "--scheme nf4"},
    {"Gguf", "export", "samples/gguf/f16.gguf", "out.gguf", "--scheme q4_0", "--scheme q8_0"},
    {"UniqZip", "export", "axes/plain.h5", "out.uniq", "", "--scheme uniquant8"},
    {"KerasZip", "export", "samples/keras/model.keras", "out.keras", "", "--scheme nf4"},
    {"Xgboost", "export", "samples/xgboost/regressor.json", "out.ubj", "--all", "--scheme keep"},
    {"Folder", "export", "quantized/compressed_tensors", "out", "--format simulated",
     "--format simulated --scheme nf4 --shard-size 4KiB"},
    {"Shards", "export", "samples/onnx/float_data.onnx", "out",
     "--format simulated --shard-size 4KiB", "--format simulated --scheme nf4"},
    {"Decoded", "decode", "samples/hdf5/chunked_gzip.h5", "out.safetensors", "", "--dtype f16"},
    {"SavedAnalysis", "analyze", "samples/numpy/compressed.npz", "out.h5", "", "--scheme nf4"},
    {"Table", "report", "saved/version1.h5", "out.csv", "", ""},
    {"Recipe", "plan", "samples/numpy/float32.npy", "out.json", "--bits 5", "--bits 7"},
};

std::vector<std::string> split(const std::string& text, char separator) {
  std::istringstream stream(text);
  std::vector<std::string> parts;
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

using Calls = std::map<std::int64_t, std::string>;

Calls callsIn(const fs::path& log) {
  Calls calls;
  for (const std::string& line : split(readFile(log), '\n')) {
    calls[std::stoll(line)] = line.substr(line.find(' ') + 1);
  }
  return calls;
}

class Stress : public testing::TestWithParam<Writing> {
 protected:
  void SetUp() override {
    restoreInput();
    ASSERT_EQ(run(GetParam().options).status, 0);
    wanted_ = filesUnder(output_);
    remove_all(output_);
    ASSERT_EQ(run(GetParam().earlier).status, 0);
    if (filesUnder(output_) == wanted_) writeFile(output_, "an earlier output");
    earlier_ = filesUnder(output_);
    fs::rename(output_, scratch_ / "earlier");
  }

  Ending run(const char* options) const {
    std::vector<std::string> words = split(options, ' ');
    words.insert(words.begin(), {GetParam().command, input_, "-o", output_});
    if (words[0] != "decode") words.insert(words.end(), {"--backend", "cpu"});
    if (replacing_) words.emplace_back("--force");
    return runCli(words);
  }

  void startAnew(bool replacing) {
    replacing_ = replacing;
    for (const auto& entry : fs::directory_iterator(outputs_.path())) remove_all(entry);
    if (replacing) copy(scratch_ / "earlier", output_, fs::copy_options::recursive);
  }

  /// Runs with the fault at a random step. Each kind of call is as likely as any other.
  Ending runWith(const std::string& fault, RandomCase& random) {
    const bool replacing = !random.oneIn(3);
    nfs_ = fault != "cut" && fault != "scratch" && random.oneIn(2);
    Calls& calls = calls_[{replacing, nfs_}];
    if (calls.empty()) {
      EXPECT_EQ(runWith(fault, INT32_MAX, replacing).status, 0);
      calls = callsIn(scratch_ / "log");
      if (calls.empty()) throw std::logic_error("the preloaded library saw no call");
    }
    std::map<std::string, std::vector<std::int64_t>> stepsByCall;
    for (const auto& [number, call] : calls) stepsByCall[call].push_back(number);
    const std::int64_t step = random.oneOf(
        std::next(stepsByCall.begin(), random.between(0, std::ssize(stepsByCall) - 1))->second);
    const Ending ending = runWith(fault, step, replacing);
    struck_ = callsIn(scratch_ / "log").at(step);
    random.note(fault + " at step " + std::to_string(step) + ", " + struck_ +
                (replacing ? ", with --force" : "") + (nfs_ ? ", as on NFS" : ""));
    random.note("status " + std::to_string(ending.status) + ": " + ending.err);
    return ending;
  }

  bool holds(const fs::path& path, const Files& files) const {
    return exists(path) && filesUnder(path) == files;
  }
  bool isDone() const { return holds(output_, wanted_); }
  bool isAsBefore() const { return replacing_ ? holds(output_, earlier_) : !exists(output_); }

  /// Where a folder's exchange takes two steps, a fault between them leaves the earlier one aside.
  fs::path setAside() const {
    for (const fs::path& path : leftovers()) {
      if (nfs_ && path.extension() == ".previous" && holds(path, earlier_)) return path;
    }
    return {};
  }

  std::vector<fs::path> leftovers() const {
    std::vector<fs::path> paths(fs::directory_iterator(outputs_.path()), {});
    std::erase(paths, output_);
    return paths;
  }

  void restoreInput() const {
    remove_all(input_);
    copy(dataPath(GetParam().input), input_, fs::copy_options::recursive);
    // What a test expects lies beside one model. It is no part of it, so cutting it harms nothing.
    if (is_directory(input_)) remove(input_ / "values.safetensors");
  }

  TemporaryFolder inputs_;
  TemporaryFolder outputs_;
  TemporaryFolder scratch_;
  fs::path input_ = inputs_ / fs::path(GetParam().input).filename();
  fs::path output_ = outputs_ / GetParam().output;
  bool replacing_ = false;
  std::string struck_;  ///< The call that met the fault, or the file that was cut.

 private:
  Ending runWith(const std::string& fault, std::int64_t step, bool replacing) {
    startAnew(replacing);
    const Variable settings[] = {
        {"LD_PRELOAD",
         fs::read_symlink("/proc/self/exe").replace_filename("libquantscope_faults.so")},
        {"QUANTSCOPE_FAULT", fault},
        {"QUANTSCOPE_FAULT_STEP", std::to_string(step)},
        {"QUANTSCOPE_FAULT_LOG", scratch_ / "log"},
        {"QUANTSCOPE_FAULT_INPUTS", canonical(inputs_.path())},
        {"QUANTSCOPE_FAULT_NFS", nfs_ ? "1" : ""}};
    return run(GetParam().options);
  }

  Files wanted_;
  Files earlier_;
  bool nfs_ = false;
  std::map<std::pair<bool, bool>, Calls> calls_;
};

INSTANTIATE_TEST_SUITE_P(, Stress, testing::ValuesIn(kWritings), testing::PrintToStringParamName());

TEST_P(Stress, AKillLeavesOneWholeOutputAndTheNextRunSweepsTheRest) {
  forRandomCases(6, [&](RandomCase& random) {
    EXPECT_EQ(runWith("kill", random).status, -SIGKILL);
    const fs::path aside = setAside();
    EXPECT_TRUE(isAsBefore() || isDone() || (!aside.empty() && !exists(output_)));
    if (!aside.empty()) remove_all(aside);
    if (leftovers().empty()) return;
    replacing_ = true;
    EXPECT_EQ(run(GetParam().options).status, 0);
    EXPECT_TRUE(isDone());
    EXPECT_THAT(leftovers(), IsEmpty());
  });
}

TEST_P(Stress, AnInterruptionLeavesNothingBehindAndTellsWhetherTheWorkIsDone) {
  forRandomCases(3, [&](RandomCase& random) {
    const Ending ending = runWith("interrupt", random);
    EXPECT_EQ(ending.status, -SIGTERM);
    EXPECT_TRUE(isDone() || isAsBefore());
    EXPECT_THAT(ending.err, testing::EndsWith(isDone() ? "was written whole\n" : "stopped\n"));
    EXPECT_THAT(leftovers(), IsEmpty());
  });
}

TEST_P(Stress, AFullDiskIsNamedAndLosesNothing) {
  forRandomCases(6, [&](RandomCase& random) {
    const Ending ending = runWith("full", random);
    EXPECT_EQ(ending.status, isDone() ? 0 : 1);
    if (!isDone()) {
      EXPECT_THAT(ending.err, HasSubstr(output_.string()));
      EXPECT_THAT(ending.err, HasSubstr("No space left on device"));
    }
    if (const fs::path aside = setAside(); !aside.empty() && !isDone()) {
      EXPECT_THAT(ending.err, HasSubstr(aside.filename().string()));
    } else {
      EXPECT_TRUE(isDone() || isAsBefore());
      EXPECT_THAT(leftovers(), IsEmpty());
    }
  });
}

TEST_P(Stress, AnInputThatIsCutShortIsNamedAndLosesNothing) {
  forRandomCases(6, [&](RandomCase& random) {
    restoreInput();
    const Ending ending = runWith("cut", random);
    EXPECT_EQ(ending.status, 1);
    // A config is read twice, and the second reader finds it cut already.
    EXPECT_THAT(ending.err,
                testing::ContainsRegex(
                    fs::path(struck_).filename().string() +
                    "(: changed while it|: the file is truncated|, which tells how, is damaged)"));
    EXPECT_TRUE(isAsBefore());
    EXPECT_THAT(leftovers(), IsEmpty());
  });
}

class ScratchStress : public Stress {};

INSTANTIATE_TEST_SUITE_P(, ScratchStress,
                         testing::Values(Writing{"Searched", "export", "samples/gguf/f16.gguf",
                                                 "out.gguf", "--scheme iq4_nl", ""}),
                         testing::PrintToStringParamName());

TEST_P(ScratchStress, AFailingScratchFileChangesNoByte) {
  forRandomCases(6, [&](RandomCase& random) {
    EXPECT_EQ(runWith("scratch", random).status, 0);
    EXPECT_TRUE(isDone());
  });
}

TEST_P(Stress, AReadOnlyFolderIsNamedAndLosesNothing) {
  for (const bool replacing : {false, true}) {
    startAnew(replacing);
    permissions(outputs_.path(), fs::perms::owner_write, fs::perm_options::remove);
    // Root may write anywhere, but not in the programs of a thread that has given that up.
    const auto asOrdinaryUser = [&]() -> std::optional<Ending> {
      if (geteuid() == 0 && prctl(PR_CAPBSET_DROP, CAP_DAC_OVERRIDE) != 0) return std::nullopt;
      return run(GetParam().options);
    };
    const std::optional<Ending> ending = std::async(std::launch::async, asOrdinaryUser).get();
    permissions(outputs_.path(), fs::perms::owner_write, fs::perm_options::add);
    if (!ending) GTEST_SKIP() << "root cannot give up its rights here";
    EXPECT_EQ(ending->status, 1);
    EXPECT_THAT(ending->err,
                HasSubstr(output_.string() + ": cannot be written: Permission denied"));
    EXPECT_TRUE(isAsBefore());
    EXPECT_THAT(leftovers(), IsEmpty());
  }
}

}  // namespace
}  // namespace quantscope::test
