// Random use of the real window, checked after every step against an analysis of its own.
//   QUANTSCOPE_SOAK_STEPS  how many; with it, the memory is printed and must stay flat
//   QUANTSCOPE_SOAK_SEED   for other steps

#include <malloc.h>
#include <unistd.h>

#include <QLabel>
#include <QSettings>
#include <algorithm>
#include <cstdio>
#include <fstream>
#include <random>

#include "app/window/share_menu.h"
#include "tests/engine/targets/gguf/decoder_folder.h"
#include "tests/window/random_user.h"
#include "tests/window/window_fixture.h"
#include "widgets/bytes/byte_panel.h"
#include "widgets/common/readout.h"
#include "widgets/common/segmented_control.h"
#include "widgets/common/wording.h"
#include "widgets/explore/block_plot.h"
#include "widgets/explore/finding_list.h"
#include "widgets/layers/layer_model.h"

namespace quantscope::test {
namespace {

constexpr int kShortSteps = 150;
constexpr int kStepsPerWindow = 50;
constexpr double kBytesPerMiB = 1 << 20;

double heapMiB() {
  const auto heap = mallinfo2();
  return static_cast<double>(heap.uordblks + heap.hblkhd) / kBytesPerMiB;
}

double residentMiB() {
  double pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * static_cast<double>(sysconf(_SC_PAGESIZE)) / kBytesPerMiB;
}

class Soak : public testing::Test {
 protected:
  Soak() {
    DecoderFolder::llama(4).save(folder_.path());
    models_ = {folder_.path(), folder_.path()};
    for (const char* sample :
         {"gguf/f16.gguf", "gguf/q8_0.gguf", "keras/model.keras", "safetensors/sharded",
          "awkward/non_finite.safetensors", "awkward/odd_shapes.safetensors",
          "awkward/no_tensors.safetensors", "broken/truncated.gguf"}) {
      models_.push_back(dataPath("samples") / sample);
    }
    models_.push_back(dataPath("saved/version1.h5"));
    models_.push_back(dataPath("saved/version1_comparison.h5"));
  }
  ~Soak() override { QSettings("quantscope", "quantscope").clear(); }

  void step(RandomUser& user) {
    SCOPED_TRACE(user.act());
    checkResults(user.document());
    checkViews(user);
  }

  /// Every piece of work must come to its end. It is always the same, so that memory compares.
  void rest(RandomUser& user) {
    Document& document = user.document();
    document.showPage(Page::Layers);
    for (int round = 0; round < 2; ++round) {  // The first may start from results that are fixed.
      document.setRecipe({parseScheme("int4")});
      document.open(models_.front());
      waitUntil(
          [&] { return isQuiet(document) && document.activity() == Document::Activity::Idle; });
    }
    checkResults(document);
    checkViews(user);
  }

  void expectFreshOnesFrom(const ResultStore& store, const Recipe& recipe) {
    if (store.freshCount() == 0) return;
    const std::vector<ResultPointer> truth = reference_.analyze(store.model(), recipe, task_);
    for (std::size_t tensor = 0; tensor < store.size(); ++tensor) {
      if (store.isStale(tensor)) continue;
      const TensorResult& shown = *store.result(tensor);
      const double error = truth[tensor]->statistics.errorSquares;
      ASSERT_EQ(toString(shown.assignment.scheme), toString(truth[tensor]->assignment.scheme));
      ASSERT_NEAR(shown.statistics.errorSquares, error, 1e-5 * error);
      ++checked_;
    }
    if (!store.isComplete()) return;
    EXPECT_EQ(store.freshCount(), store.size());
    EXPECT_EQ(store.totals()->bytes, totalsOf(*store.model(), truth).bytes);
  }

  void checkResults(const Document& document) {
    if (document.activity() == Document::Activity::Preparing) {
      EXPECT_EQ(document.results().freshCount(), 0);
    }
    expectFreshOnesFrom(document.results(), document.recipe());
    if (document.pinnedRecipe()) expectFreshOnesFrom(document.pinned(), *document.pinnedRecipe());
  }

  /// What is not dimmed must be a fresh result.
  static void checkViews(RandomUser& user) {
    const ResultStore& store = user.document().results();
    const QWidget& window = user.window();
    const auto expectShown = [&](const char* name, const Statistics* fresh) {
      const auto& figure = child<FigureReadout>(window, name);
      if (figure.isStale()) return;
      ASSERT_TRUE(fresh) << name;
      EXPECT_EQ(figure.value(), sqnrText(*fresh)) << name;
    };
    const auto freshOf = [&](std::optional<std::size_t> tensor) {
      return tensor && !store.isStale(*tensor) ? store.statistics(*tensor) : nullptr;
    };
    const auto selected = user.document().selection().tensor();
    const Statistics* whole = store.isComplete() ? &store.totals()->statistics : nullptr;
    const bool hasOverall = !whole || store.totals()->unmeasuredTensors == 0;
    if (hasOverall) expectShown("total/sqnr_db", whole);
    if (child<SegmentedControl>(window, "scope").current() == 0) {
      expectShown("sqnr_db", freshOf(selected));
    } else if (hasOverall) {
      expectShown("sqnr_db", whole);
    }

    const auto& rows = child<LayerModel>(window);
    for (int row = 0; row < rows.rowCount(); ++row) {
      const QModelIndex cell = rows.index(row, columnOf("sqnr_db"));
      if (cell.data(LayerModel::StaleRole).toBool() || cell.data(LayerModel::KeptRole).toBool())
        continue;
      const Statistics* fresh = freshOf(rows.tensorAt(row));
      ASSERT_TRUE(fresh) << row;
      EXPECT_EQ(cell.data().toString(), sqnrText(*fresh)) << row;
    }
    if (const ResultPointer& packed = user.document().pages().result()) {
      EXPECT_EQ(packed, store.result(selected.value()));
      const bool stale = store.isStale(*selected);
      EXPECT_EQ(child<BytePanel>(window).marks().stale, stale);
      EXPECT_EQ(child(window, "readings").isEnabled(), !stale);
      EXPECT_EQ(child(window, "copyHex").isEnabled(), !stale);
    }
    if (const auto* block = window.findChild<BlockPlot*>()) {
      const auto& bits = child<QLabel>(window, "storedBits");
      const bool fresh = freshOf(selected) != nullptr;
      EXPECT_TRUE(fresh || block->isStale() || block->content().values.empty());
      EXPECT_TRUE(fresh || !bits.isEnabled() || bits.text().isEmpty());
    }
    if (const auto* findings = window.findChild<FindingList*>()) {
      EXPECT_TRUE(findings->isStale() || store.isComplete());
    }
  }

  const TemporaryFolder folder_;
  std::vector<std::filesystem::path> models_;
  Quantizer reference_{{DeviceChoice::Cpu, 1}};
  Task task_;
  std::int64_t checked_ = 0;
};

int stepsAsked() { return qEnvironmentVariableIntValue("QUANTSCOPE_SOAK_STEPS"); }
int soakSteps() { return stepsAsked() > 0 ? stepsAsked() : kShortSteps; }
unsigned soakSeed() {
  return static_cast<unsigned>(qEnvironmentVariableIntValue("QUANTSCOPE_SOAK_SEED"));
}

TEST_F(Soak, NothingStaleIsShownAsCurrent) {
  RandomUser user(soakSeed(), models_);
  std::vector<double> heaps;
  for (int done = 1; done <= soakSteps() && !HasFailure(); ++done) {
    SCOPED_TRACE("step " + std::to_string(done));
    step(user);
    if (stepsAsked() == 0 || done % std::max(soakSteps() / 10, 1) != 0) continue;
    rest(user);
    heaps.push_back(heapMiB());
    std::printf("%d steps, %lld results checked: %.1f MiB of heap in use, %.1f MiB resident\n",
                done, static_cast<long long>(checked_), heaps.back(), residentMiB());
    std::fflush(stdout);
  }
  rest(user);
  EXPECT_GT(checked_, 0);
  if (heaps.size() < 10) return;
  // The first half makes the pages and fills Qt's caches.
  EXPECT_LE(heaps.back(), 1.1 * *std::max_element(heaps.begin(), heaps.begin() + 5));
}

TEST_F(Soak, WindowsCloseInTheMiddleOfTheirWork) {
  std::mt19937 random(soakSeed());
  for (int windows = soakSteps() / kStepsPerWindow; windows > 0 && !HasFailure(); --windows) {
    RandomUser user(static_cast<unsigned>(random()), models_);
    for (auto steps = random() % 16; steps > 0; --steps) step(user);
    user.closeWindow();
    // Only a comparison that is still being opened may keep it open.
    EXPECT_TRUE(!user.window().isVisible() || child<ShareMenu>(user.window()).isBusy());
  }
}

}  // namespace
}  // namespace quantscope::test
