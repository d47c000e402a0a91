// The target onnx. properties_test.cpp reopens random exports, and `./run interop onnx` runs some.

#include "engine/readers/onnx/onnx_outline.h"
#include "tests/engine/export/export_fixture.h"
#include "tests/engine/readers/onnx/onnx_bytes.h"

namespace quantscope::test::wire {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::string randomBytes(const std::string& name, const std::vector<std::int64_t>& shape) {
  const std::vector<std::byte> bytes = randomTensor(name, shape).bytes;
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

std::string weight(const std::string& name, const std::vector<std::int64_t>& shape = {64, 32}) {
  return stored(name, 1, shape, part(9, randomBytes(name, shape)));
}

class OnnxExport : public ExportFixture {
 protected:
  ModelPointer open(const std::string& model) {
    writeFile(folder_ / "source.onnx", model);
    return openModel(folder_ / "source.onnx");
  }

  ExportPlan write(const std::string& model, const std::string& scheme) {
    return exportAs(open(model), recipeFrom(scheme), {"out.onnx", "", true});
  }

  OnnxOutline written() {
    return outlineOnnx(std::make_shared<const InputFile>(folder_ / "out.onnx"));
  }

  std::vector<std::string> operations() {
    std::vector<std::string> names;
    for (const OnnxNode& one : written().nodes)
      names.push_back(one.domain.empty() ? one.operation : "ms." + one.operation);
    return names;
  }
};

TEST_F(OnnxExport, ChoosesOperatorsThatTheOpsetHas) {
  const std::string graph = weight("table") + weight("dense", {32, 64}) +
                            weight("filters", {8, 16, 3, 3}) + node("Gather", {"table", "i"}, "a") +
                            node("Gemm", {"a", "dense", "c"}, "b") +
                            node("Conv", {"b", "filters"}, "y");
  write(modelOf(graph, 17), "int4:b16");
  EXPECT_THAT(operations(), ElementsAre("ms.DequantizeLinear", "Reshape", "ms.GatherBlockQuantized",
                                        "ms.MatMulNBits", "Add", "Conv"));
  EXPECT_EQ(written().opsets, (decltype(OnnxOutline::opsets){{"", 17}, {"com.microsoft", 1}}));
  EXPECT_EQ(written().irVersion, 10);

  write(modelOf(graph, 17), "int8:row");
  EXPECT_THAT(operations(), ElementsAre("DequantizeLinear", "DequantizeLinear", "DequantizeLinear",
                                        "Gather", "Gemm", "Conv"));
  EXPECT_EQ(written().opsets.size(), 1U);
  EXPECT_EQ(written().irVersion, 8);
}

TEST_F(OnnxExport, ShowsTheSizeThatZeroPointsHaveInTheFile) {
  const std::string graph = weight("dense", {96, 64}) + node("MatMul", {"x", "dense"}, "y");
  for (const char* scheme : {"uint4:b32", "uint4:row", "uint8:b32"}) {
    const ExportPlan plan = write(modelOf(graph, 21), scheme);
    std::int64_t bytes = 0;
    for (const StoredTensor& array : written().contents.tensors) bytes += array.info.storedBytes;
    EXPECT_EQ(assignmentOf(plan, "dense").bytes, bytes) << scheme;
  }
}

TEST_F(OnnxExport, KeepsWhatItCannotReplaceAndSaysWhy) {
  const auto branch = [](const std::string& graph) { return part(5, part(6, graph)); };
  const std::string twin = weight("twin") + node("MatMul", {"x", "twin"}, "t");
  const ExportPlan plan =
      write(modelOf(weight("input") + part(11, part(1, "input")) + weight("custom") +
                        node("Own", {"custom"}, "a", part(7, "org.example")) + weight("clash") +
                        node("Relu", {"x"}, "clash_scale") + weight("flipped") +
                        node("Gemm", {"x", "flipped"}, "b", setting("transA", 1)) +
                        weight("stack", {2, 32, 64}) + node("MatMul", {"x", "stack"}, "c") +
                        node("If", {"flag"}, "d", branch(twin) + branch(twin)),
                    17),
            "int4");
  for (const auto& [name, reason] : {std::pair{"input", "may override"},
                                     {"custom", "custom operator"},
                                     {"clash", "already has a value"},
                                     {"flipped", "need opset 21"},
                                     {"stack", "more than two axes"},
                                     {"twin", "several graphs"},
                                     {"twin#2", "several graphs"}}) {
    EXPECT_THAT(assignmentOf(plan, name).reason, HasSubstr(reason)) << name;
  }
  EXPECT_EQ(readFile(folder_ / "out.onnx"), readFile(folder_ / "source.onnx"));
}

TEST_F(OnnxExport, ExternalDataStaysExternalInAFolderAndJoinsOneFile) {
  writeFile(folder_ / "data", randomBytes("w", {64, 32}));
  const std::string outside = number(14, 1) + part(13, part(1, "location") + part(2, "data"));
  const ModelPointer model = open(modelOf(stored("w", 1, {64, 32}, outside) +
                                          stored("bias", 1, {32}, outside) + weight("inside")));
  const ExportPlan plan = exportAs(model, recipeFrom("int8:row"), {"folder/", "onnx"});
  EXPECT_EQ(file_size(folder_ / "folder/model.onnx_data"), 64U * 32 + 4 * 64 + 4 * 32);
  exportAs(model, recipeFrom("int8:row"), {"out.onnx"});
  const std::vector<float> bias = floatsOf(*model, "bias");
  const std::vector<float> decoded = decodedOf(plan, model->find("w").value());
  remove(folder_ / "data");
  for (const char* output : {"folder", "out.onnx"}) {
    EXPECT_EQ(floatsOf(*openModel(folder_ / output), "w"), decoded) << output;
    EXPECT_EQ(floatsOf(*openModel(folder_ / output), "bias"), bias) << output;
  }
}

TEST_F(OnnxExport, RefusesOneFileOfOverTwoGibibytes) {
  writeFile(folder_ / "data", "");
  resize_file(folder_ / "data", std::uintmax_t{1} << 31);
  const std::string outside = number(14, 1) + part(13, part(1, "location") + part(2, "data"));
  const ModelPointer model = open(modelOf(stored("ids", 7, {1 << 28}, outside)));
  Task task;
  EXPECT_THAT(fileErrorOf([&] {
                planExport(quantizer_, model, recipeFrom("int4"), {folder_ / "out.onnx"}, task);
              }),
              HasSubstr("ONNX allows 2 GiB"));
}

TEST_F(OnnxExport, SimulatedChangesOnlyTheValues) {
  const ModelPointer model = open(modelOf(weight("w") + node("MatMul", {"x", "w"}, "y")));
  exportAs(model, recipeFrom("nf4"), {"out.onnx", "simulated"});
  exportAs(model, recipeFrom("nf4"), {"out.safetensors", "simulated"});
  const std::vector<char> values = readWhole<char>(*openModel(folder_ / "out.safetensors"), "w");
  EXPECT_EQ(readFile(folder_ / "out.onnx"),
            modelOf(stored("w", 1, {64, 32}, part(9, {values.begin(), values.end()})) +
                    node("MatMul", {"x", "w"}, "y")));
}

TEST_F(OnnxExport, LeavesQuantizedWeightsAsTheyAre) {
  const ModelPointer model = openModel(dataPath("quantized/onnx/int4.onnx"));
  const ExportPlan plan = exportAs(model, recipeFrom("int8"), {"out.onnx"});
  EXPECT_THAT(assignmentOf(plan, "weight").reason, HasSubstr("already quantized"));
  EXPECT_EQ(readFile(folder_ / "out.onnx"), readFile(dataPath("quantized/onnx/int4.onnx")));
  EXPECT_THAT(errorOf(model, recipeFrom("int8"), {"other.onnx", "simulated"}),
              HasSubstr("already quantized"));
}

}  // namespace
}  // namespace quantscope::test::wire
