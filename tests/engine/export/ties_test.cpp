// Tensors that share their bytes in a PyTorch file do so in our containers.

#include "engine/planner/planner.h"
#include "engine/session/open_model.h"
#include "tests/engine/export/export_fixture.h"

namespace quantscope::test {
namespace {

using testing::HasSubstr;

class Ties : public ExportFixture {
 protected:
  static constexpr const char* kHead = "lm_head.weight";
  static constexpr const char* kEmbedding = "model.embed_tokens.weight";

  static std::map<std::string, std::string> tiesIn(const PreparedModel& model) {
    std::map<std::string, std::string> ties;
    for (const TensorInfo& tensor : model.tensors()) {
      if (!tensor.tiedTo.empty()) ties[tensor.name] = tensor.tiedTo;
    }
    return ties;
  }

  const ModelPointer model_ = openModel(dataPath("samples/pytorch/tied.pt"));
};

TEST_F(Ties, AreFoundOnlyWhereTheWholeViewIsTheSame) {
  EXPECT_THAT(tiesIn(*model_), testing::ElementsAre(testing::Pair(kHead, kEmbedding)));
  EXPECT_EQ(model_->originalBytes(), 4 * (8352 - 1600));
  EXPECT_THAT(tiesIn(*openModel(dataPath("samples/pytorch/views.pt"))), testing::IsEmpty());
}

TEST_F(Ties, AreStoredOnceAndOpenWithBothNames) {
  for (const char* name : {"out.safetensors", "out.h5"}) {
    for (const char* scheme : {"keep", "int8"}) {
      SCOPED_TRACE(std::string(name) + " " + scheme);
      const ExportPlan plan = exportAs(model_, recipeFrom(scheme), {name, "", true});
      const auto reopened = openModel(folder_ / name);
      EXPECT_EQ(tiesIn(*reopened), tiesIn(*model_));
      EXPECT_EQ(floatsOf(*reopened, kHead), floatsOf(*reopened, kEmbedding));
      EXPECT_EQ(reopened->originalBytes(), plan.totals.bytes);
      EXPECT_EQ(plan.totals.weights, 8352 - 1600);
      expectPlannedValues(plan, name);

      std::vector<std::byte> start(64);
      const std::size_t head = reopened->find(kHead).value();
      plan.totals.quantizedTensors > 0 ? reopened->readPlane(head, 0, 0, start)
                                       : reopened->read(head, 0, start);
      const std::string file = readFile(folder_ / name);
      const std::string_view bytes(reinterpret_cast<const char*>(start.data()), start.size());
      EXPECT_NE(file.find(bytes), std::string::npos);
      EXPECT_EQ(file.find(bytes), file.rfind(bytes));
    }
  }
}

TEST_F(Ties, EndWhereARuleGivesOneAnotherScheme) {
  const ExportPlan plan = exportAs(model_, recipeFrom("int4", {{kHead, "int8"}}), {"out.h5"});
  EXPECT_THAT(tiesIn(*openModel(folder_ / "out.h5")), testing::IsEmpty());
  EXPECT_EQ(openModel(folder_ / "out.h5")->originalBytes(), plan.totals.bytes);
  expectPlannedValues(plan, "out.h5");
}

TEST_F(Ties, CostAPlanOnce) {
  Task task;
  const Planner planner(quantizer_, model_, {}, task, Planner::Presets::Skip);
  for (const Cost& point : planner.frontier(4, task)) {
    const Budget budget{.bytes = point.bytes + planner.overhead()};
    const Plan plan = planner.plan(budget);
    const ExportPlan exported =
        planExport(quantizer_, model_, plan.recipe, {.format = "hdf5"}, task);
    EXPECT_EQ(exported.totals.bytes, plan.cost.bytes);
    EXPECT_LE(exported.fileBytes, budget.bytes);
  }
}

TEST_F(Ties, ToAMissingTensorAreRefused) {
  std::string bytes = readFile(dataPath("containers/version2_tied.safetensors"));
  const std::string tie = R"(\"tied_to\":\"model)";
  writeFile(folder_ / "bad.safetensors",
            bytes.replace(bytes.find(tie), tie.size(), R"(\"tied_to\":\"other)"));
  EXPECT_THAT(openingError(folder_ / "bad.safetensors"), HasSubstr("which is missing"));
}

}  // namespace
}  // namespace quantscope::test
