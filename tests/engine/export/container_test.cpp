// Every test here runs on both forms of the container. tests/interop checks them from outside.

#include <algorithm>
#include <cmath>

#include "engine/export/export.h"
#include "engine/model/float_conversion.h"
#include "engine/session/open_model.h"
#include "kernels/device.h"
#include "tests/engine/model/memory_model.h"
#include "tests/engine/readers/model_files.h"

namespace quantscope::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;

MemoryTensor wave(std::string name, std::int64_t rows, std::int64_t columns) {
  std::vector<float> values(rows * columns);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = std::sin(static_cast<float>(i));
  return memoryTensor(std::move(name), DataType::F32, {rows, columns}, values);
}

std::vector<std::vector<std::byte>> planesOf(const PreparedModel& model, std::size_t tensor) {
  const PackedForm& packed = model.tensors()[tensor].packed.value();
  const Layout layout(packed.scheme, packed.matrix);
  std::vector<std::vector<std::byte>> planes;
  for (int plane = 0; plane < std::ssize(layout.planes()); ++plane) {
    model.readPlane(tensor, plane, 0, planes.emplace_back(layout.planes()[plane].bytes));
  }
  return planes;
}

class Container : public testing::TestWithParam<const char*> {
 protected:
  fs::path pathOf(const std::string& stem) const { return folder_ / (stem + "." + GetParam()); }

  /// Exports, checks what holds for every export, and opens the result.
  ModelPointer roundTrip(const ModelPointer& model, const Recipe& recipe,
                         const std::string& stem = "out") {
    Progress last;
    Task task({}, [&](Progress progress) { last = progress; });
    const fs::path path = pathOf(stem);
    const ExportPlan planned = planExport(
        quantizer_, model, recipe, {.format = std::string(targetImpliedBy(path)->name)}, task);
    const ExportPlan written = exportModel(quantizer_, model, recipe, {path, "", true}, task);
    EXPECT_EQ(planned.fileBytes, fs::file_size(path));
    EXPECT_EQ(written.fileBytes, planned.fileBytes);
    EXPECT_EQ(last.done, last.total);

    ModelPointer reopened = openModel(path);
    EXPECT_EQ(reopened->catalogue().metadata, model->catalogue().metadata);
    EXPECT_EQ(reopened->tensors().size(), model->tensors().size());
    for (const ResultPointer& result : written.results) expectStored(*model, *reopened, *result);
    return reopened;
  }

  static void expectStored(const PreparedModel& model, const PreparedModel& reopened,
                           const TensorResult& result) {
    const TensorInfo& before = model.tensors()[result.tensor];
    const TensorInfo& after = reopened.tensors().at(result.tensor);
    SCOPED_TRACE(before.name);
    ASSERT_EQ(after.name, before.name);
    EXPECT_EQ(after.shape, before.shape);
    EXPECT_EQ(after.storedBytes, result.assignment.bytes);
    if (!result.assignment.scheme) {
      EXPECT_EQ(after.typeName, before.typeName);
      EXPECT_EQ(readWhole(reopened, after.name), readWhole(model, before.name));
      return;
    }
    const PackedForm& packed = after.packed.value();
    EXPECT_EQ(packed.scheme, *result.assignment.scheme);
    EXPECT_EQ(packed.originalType, before.packed ? before.packed->originalType : before.type);
    EXPECT_EQ(packed.error.value().sqnrDb, result.statistics.sqnrDb());
    if (before.type != DataType::F32) return;
    const auto original = readWhole<float>(model, before.name);
    const auto decoded = readWhole<float>(reopened, after.name);
    double squares = 0;
    for (std::size_t i = 0; i < original.size(); ++i) {
      squares += std::pow(double{original[i]} - decoded[i], 2);
    }
    EXPECT_NEAR(packed.error->mse * static_cast<double>(original.size()), squares, 1e-5 * squares);
  }

  static Recipe recipeOf(std::string_view scheme, bool all = false) {
    return {.defaultScheme = parseChoice(scheme), .all = all};
  }

  TemporaryFolder folder_;
  Quantizer quantizer_{{.choice = DeviceChoice::Cpu}};
};

INSTANTIATE_TEST_SUITE_P(Export, Container, testing::Values("safetensors", "h5"),
                         [](const auto& form) { return form.param; });

TEST_P(Container, HoldsEverySchemeAndDecodesAnyRange) {
  const auto model =
      makeMemoryModel({wave("w", 13, 83), wave("x", 5, 256)}, {{"format", "pt"}, {"é", "\"{\n"}});
  for (const SchemeType& type : schemeTable()) {
    for (const Grouping grouping : type.groupings) {
      Scheme scheme = defaultScheme(type);
      scheme.grouping = grouping;
      scheme = nearestScheme(scheme);
      SCOPED_TRACE(toString(scheme));
      const auto reopened = roundTrip(model, {.defaultScheme = scheme});
      ASSERT_TRUE(reopened->tensors()[0].packed);
      const auto whole = readWhole<float>(*reopened, "w");
      for (const Range range : {Range{0, 1}, {31, 33}, {82, 84}, {100, 900}, {1078, 1079}}) {
        std::vector<float> part(range.size());
        reopened->read(0, range.begin * 4, std::as_writable_bytes(std::span(part)));
        EXPECT_TRUE(std::equal(part.begin(), part.end(), whole.begin() + range.begin));
      }
    }
  }
}

TEST_P(Container, HoldsTensorsOfManyPieces) {
  const auto model = makeMemoryModel({wave("w", 301, 1001), wave("w.bias", 1, 300'000)});
  for (const char* scheme : {"int3:asym", "int5:tensor", "kbit3"}) {
    EXPECT_TRUE(roundTrip(model, recipeOf(scheme))->tensors()[0].packed);
  }
}

TEST_P(Container, HoldsRecordsThatPiecesShareOrInterleave) {
  const auto model = makeMemoryModel({wave("w", 384, 1056)});
  WorkLimits budgets = defaultLimits(*makeCpuDevice(1), 1);
  budgets.batchWeights = 1 << 15;
  Quantizer inPieces({DeviceChoice::Cpu}, {.limitsFor = [&](auto&, int) { return budgets; }});
  for (const char* scheme : {"kbit3:fit:tiled", "nf4:nested", "fp8_e4m3:tile128", "nvfp4",
                             "fp8_e5m2", "mixed_fp4", "iq4_nl", "f16"}) {
    SCOPED_TRACE(scheme);
    const auto whole = roundTrip(model, recipeOf(scheme));
    Task task;
    exportModel(inPieces, model, recipeOf(scheme), {pathOf("pieces"), "", true}, task);
    EXPECT_TRUE(planesOf(*openModel(pathOf("pieces")), 0) == planesOf(*whole, 0));
  }
}

TEST_P(Container, HoldsEveryTypeShapeAndValue) {
  for (const char* name :
       {"safetensors/mixed_dtypes", "safetensors/scalar_and_empty", "safetensors/unaligned",
        "safetensors/модель 模型", "awkward/no_tensors", "awkward/non_finite", "awkward/odd_shapes",
        "awkward/zeros_and_constants"}) {
    SCOPED_TRACE(name);
    const auto model = openModel(dataPath("samples") / (std::string(name) + ".safetensors"));
    roundTrip(model, recipeOf("keep"));
    roundTrip(model, recipeOf("int4:scale=bf16", true));
  }
}

TEST_P(Container, CarriesTypesThatItCannotCompute) {
  writeFile(folder_ / "in", safetensorsBytes(R"({
      "a": {"dtype": "C64", "shape": [1], "data_offsets": [0, 8]},
      "b": {"dtype": "NEW", "shape": [2, 5], "data_offsets": [8, 11]}})",
                                             "12345678abc"));
  const auto reopened = roundTrip(openModel(folder_ / "in"), recipeOf("int4", true));
  EXPECT_THAT(readWhole<char>(*reopened, "b"), ElementsAre('a', 'b', 'c'));
}

TEST_P(Container, HoldsAnyName) {
  const std::string longName(70'000, 'n');
  std::vector<MemoryTensor> tensors;
  for (const std::string& name :
       std::vector<std::string>{"w", "w:codes", "w/codes", "w~1:codes", "w%2Fcodes", "", "%", ".",
                                "..", "/", "/a//b/", "__metadata__", "quantscope", "层🙂",
                                std::string("a\0b", 3), "a", longName + "1", longName + "2"}) {
    tensors.push_back(wave(name, 2, 8 + std::ssize(tensors)));
  }
  const auto model = makeMemoryModel(std::move(tensors));
  roundTrip(model, recipeOf("keep"));
  roundTrip(model, recipeOf("int8", true));
  Recipe mixed = recipeOf("keep");
  mixed.rules = {{"w", parseChoice("int8")}, {"*1", parseChoice("int8")}};
  const auto reopened = roundTrip(model, mixed);
  EXPECT_TRUE(reopened->tensors()[reopened->find("w").value()].packed);
}

TEST_P(Container, KeepsPackedTensorsPackedAndGivesTheSameFileAgain) {
  const auto first =
      roundTrip(openModel(dataPath("samples/safetensors/sharded")), recipeOf("kbit3"));
  const auto second = roundTrip(first, recipeOf("keep"), "second");
  const std::size_t head = first->find("lm_head.weight").value();
  EXPECT_EQ(planesOf(*second, head), planesOf(*first, head));
  EXPECT_EQ(readFile(pathOf("second")), readFile(pathOf("out")));
  EXPECT_EQ(roundTrip(first, recipeOf("int8"), "third")->tensors()[head].typeName, "int8");
}

TEST_P(Container, SurvivesCancellingAtAnyMoment) {
  const auto model = makeMemoryModel({wave("w", 32, 64), wave("w.bias", 1, 64)});
  writeFile(pathOf("out"), "old");
  for (int reports = 0;; ++reports) {
    std::stop_source stop;
    Task task(stop.get_token(), [&, left = reports](Progress) mutable {
      if (left-- == 0) stop.request_stop();
    });
    try {
      exportModel(quantizer_, model, recipeOf("int4"), {pathOf("out"), "", true}, task);
      EXPECT_GT(reports, 2);
      break;
    } catch (const Cancelled&) {
      ASSERT_EQ(filesIn(folder_).size(), 1U);
      ASSERT_EQ(readFile(pathOf("out")), "old");
    }
  }
  EXPECT_EQ(openModel(pathOf("out"))->tensors().size(), 2U);
}

TEST_P(Container, RefusesBadTargetsBeforeAnyWork) {
  const auto model = roundTrip(makeMemoryModel({wave("w", 32, 64)}), recipeOf("keep"), "in");
  writeFile(pathOf("old"), "old");
  Task task({}, [](Progress) { ADD_FAILURE() << "work began"; });
  const auto errorFor = [&](const Destination& destination) {
    return fileErrorOf(
        [&] { exportModel(quantizer_, model, recipeOf("int4"), destination, task); });
  };
  EXPECT_THAT(errorFor({pathOf("in"), "", true}), HasSubstr("model's own files"));
  EXPECT_THAT(errorFor({pathOf("old")}), HasSubstr("already exists"));
  EXPECT_THAT(errorFor({pathOf("no/out")}), HasSubstr("does not exist"));
  EXPECT_THAT(errorFor({folder_ / "out.txt"}), HasSubstr("hdf5 (.h5)"));
  EXPECT_THAT(errorFor({pathOf("out"), "zip"}), HasSubstr("no format 'zip'"));
  EXPECT_EQ(filesIn(folder_).size(), 2U);
}

TEST_P(Container, RefusesAManifestThatIsDamagedOrNewer) {
  roundTrip(makeMemoryModel({wave("w", 32, 64), wave("w.bias", 1, 64)}), recipeOf("kbit2"));
  const std::string whole = readFile(pathOf("out"));
  // Edits keep the length. A quote is escaped where the manifest is a string within JSON.
  const auto errorAfter = [&](std::string from, std::string to) {
    for (std::string* text : {&from, &to}) {
      std::string spelt;
      for (const char c : *text) {
        if (c == '"' && pathOf("out").extension() != ".h5") spelt += '\\';
        spelt += c;
      }
      *text = spelt;
    }
    std::string edited = whole;
    for (auto at = edited.find(from); at != std::string::npos; at = edited.find(from, at + 1)) {
      std::ranges::copy(to, &edited[at]);
    }
    writeFile(pathOf("bad"), edited);
    return openingError(pathOf("bad"));
  };
  EXPECT_THAT(errorAfter(R"("version":1)", R"("version":3)"), HasSubstr("update Quantscope"));
  EXPECT_THAT(errorAfter("kbit2", "kbit9"), HasSubstr("does not know"));
  EXPECT_THAT(errorAfter(R"("scheme":"kbit2)", R"("scheme":"kbit3)"), HasSubstr("not describe"));
  EXPECT_THAT(errorAfter("[-1.0,", "[-2.0,"), HasSubstr("'levels'"));
  EXPECT_THAT(errorAfter(R"("rows":1)", R"("rows":0)"), HasSubstr("rows and columns"));
  EXPECT_THAT(errorAfter(R"(size":32)", R"(size":64)"), HasSubstr("block size"));
  EXPECT_THAT(errorAfter(R"("codes":)", R"("cods_":)"), HasSubstr("lacks 'codes'"));
  EXPECT_THAT(errorAfter(R"(scales"})", R"(scalez"})"), HasSubstr("is missing"));
  EXPECT_THAT(errorAfter(R"(32","name":"w.bias)", R"(16","name":"w.bias)"),
              HasSubstr("wrong type"));
  EXPECT_THAT(errorAfter(R"("name":"w.bias")", R"("name":"w"     )"), HasSubstr("two tensors"));
  EXPECT_THAT(errorAfter(R"("tensors":)", R"("tensors";)"), HasSubstr("not valid JSON"));
}

TEST_P(Container, NeverCrashesOnCutsOrFlippedBytes) {
  roundTrip(makeMemoryModel({wave("w", 4, 16), wave("v", 1, 3)}), recipeOf("int3:asym", true));
  const std::string whole = readFile(pathOf("out"));
  for (std::size_t size = 9; size < whole.size(); size += 97) {
    writeFile(pathOf("bad"), whole.substr(0, size));
    EXPECT_THAT(openingError(pathOf("bad")), HasSubstr("truncated")) << size;
  }
  int refused = 0;
  for (std::size_t at = 0; at < whole.size(); at += 7) {
    std::string flipped = whole;
    flipped[at] ^= 1;
    writeFile(pathOf("bad"), flipped);
    try {
      const auto model = openModel(pathOf("bad"));
      for (const TensorInfo& tensor : model->tensors()) readWhole(*model, tensor.name);
    } catch (const FileError&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 50);
}

TEST_P(Container, OfVersionOneStillOpens) {
  const auto model = openModel(dataPath(std::string("containers/version1.") + GetParam()));
  const auto expected = openModel(dataPath("containers/version1_decoded.safetensors"));
  ASSERT_EQ(model->tensors().size(), expected->tensors().size());
  for (const TensorInfo& tensor : expected->tensors()) {
    const DataType stored = model->tensors()[model->find(tensor.name).value()].type;
    std::vector<std::byte> values(tensor.readableBytes());
    convertFloats(stored, readWhole<std::byte>(*model, tensor.name), tensor.type, values.data());
    EXPECT_EQ(values, readWhole<std::byte>(*expected, tensor.name)) << tensor.name;
  }
  EXPECT_EQ(model->tensors()[model->find("kbit").value()].typeName, "kbit3");
}

}  // namespace
}  // namespace quantscope::test
