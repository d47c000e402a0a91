// Models that the onnx package would not write, laid out field by field.

#include "engine/session/open_model.h"
#include "tests/engine/io/zip_bytes.h"
#include "tests/engine/readers/model_files.h"
#include "tests/engine/readers/onnx/onnx_bytes.h"

namespace quantscope::test::wire {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::string initializer(int type, std::int64_t length, const std::string& data) {
  return part(5, number(1, length) + number(2, type) + part(8, "w") + data);
}

std::string external(const std::string& location, const std::string& offset = "") {
  return initializer(2, 2,
                     number(14, 1) + part(13, part(1, "location") + part(2, location)) +
                         part(13, part(1, "offset") + part(2, offset)));
}

class Onnx : public testing::Test {
 protected:
  std::filesystem::path save(const std::string& graph) {
    create_directories(folder / "model");
    writeFile(folder / "model/m.onnx", number(1, 8) + part(7, graph));
    return folder / "model/m.onnx";
  }

  TemporaryFolder folder;
};

TEST_F(Onnx, ReadsALongListOfVarintsFromAnyPlace) {
  std::vector<std::int16_t> values;
  std::string packed;
  for (int i = 0; i < 40'000; ++i) {
    packed += varint(values.emplace_back(static_cast<std::int16_t>(i * 7919)));
  }
  const auto model = openModel(save(initializer(5, 40'000, part(5, packed))));
  EXPECT_EQ(readWhole<std::int16_t>(*model, "w"), values);
  for (const std::int64_t first : {16'383, 16'384, 39'998}) {
    std::vector<std::int16_t> two(2);
    model->read(0, 2 * first, std::as_writable_bytes(std::span(two)));
    EXPECT_THAT(two, ElementsAre(values[first], values[first + 1]));
  }
}

TEST_F(Onnx, JoinsPackedAndSingleFloats) {
  const std::string data = part(4, littleEndian(1.0F) + littleEndian(2.0F)) + part(12, "remark") +
                           varint(4 << 3 | 5) + littleEndian(3.0F);
  EXPECT_THAT(readWhole<float>(*openModel(save(initializer(1, 3, data))), "w"),
              ElementsAre(1, 2, 3));
}

TEST_F(Onnx, ListsTypesThatAreNotWholeBytes) {
  const auto model = openModel(save(initializer(22, 3, part(9, "\x21\x03"))));
  EXPECT_EQ(model->tensors().at(0).typeName, "int4");
  EXPECT_THAT(readWhole(*model, "w"), ElementsAre(0x21, 0x03));
}

TEST_F(Onnx, ListsSparseTensorsAsTheirTwoArrays) {
  const std::string values = number(1, 1) + number(2, 2) + part(8, "w") + part(9, "\7");
  const std::string indices = number(1, 1) + number(2, 7) + number(7, 300);
  const auto model = openModel(save(part(15, part(1, values) + part(2, indices))));
  EXPECT_THAT(readWhole(*model, "w.values"), ElementsAre(7));
  EXPECT_THAT(readWhole<std::int64_t>(*model, "w.indices"), ElementsAre(300));
}

TEST_F(Onnx, FindsExternalDataOnlyWithinItsFolder) {
  const std::filesystem::path path = save(external("data", "1"));
  writeFile(folder / "blob", "\1\2\3");
  create_symlink(folder / "blob", folder / "model/data");
  const auto model = openModel(path);
  EXPECT_THAT(readWhole(*model, "w"), ElementsAre(2, 3));
  EXPECT_THAT(model->catalogue().files, ElementsAre(path, folder / "model/data"));

  for (const std::string& name : {std::string("../blob"), (folder / "blob").string()}) {
    EXPECT_THAT(openingError(save(external(name))), HasSubstr("not a file within the model's"));
  }
  EXPECT_THAT(openingError(save(external("data", "2"))), HasSubstr("data: is truncated"));
  EXPECT_THAT(openingError(save(external("data", "-1"))), HasSubstr("impossible offset"));
  writeFile(folder / "blob", readFile(dataPath("samples/broken/lfs_pointer.bin")));
  EXPECT_THAT(openingError(save(external("data"))), HasSubstr("data: is a Git LFS pointer"));
}

TEST_F(Onnx, RefusesWhatIsDamagedOrBeyondTheLimits) {
  std::string nested;
  for (int i = 0; i < 64; ++i) nested = part(1, part(5, part(6, nested)));
  const std::vector<std::pair<std::string, std::string>> cases{
      {initializer(1, 2, part(9, "1234")), "has 4 bytes for 2 elements"},
      {initializer(7, 1, part(7, "\1\2")), "has 16 bytes for 1 elements"},
      {initializer(1, 1, ""), "has 0 bytes"},
      {initializer(1, -1, ""), "limit"},
      {initializer(1, 1, part(1, std::string(40, '\1'))), "axes"},
      {initializer(0, 0, ""), "has no type"},
      {initializer(99, 1, part(5, "\1")), "unknown type 99"},
      {number(5, 1), "not valid ONNX"},
      {nested, "nested more than 64"},
  };
  for (const auto& [graph, cause] : cases) EXPECT_THAT(openingError(save(graph)), HasSubstr(cause));
}

TEST_F(Onnx, JoinsCodesWithScalesAlongAnyAxis) {
  const std::string parts = stored("w_quantized", 3, {2, 2}, part(9, "\1\2\3\xFC")) +
                            stored("s", 1, {2}, rawFloats({0.5, 2})) +
                            stored("z", 3, {2}, part(9, "\1\xFF"));
  const auto decoded = [&](std::int64_t axis) {
    return openModel(save(
        parts + node("DequantizeLinear", {"w_quantized", "s", "z"}, "w", setting("axis", axis))));
  };
  EXPECT_THAT(readWhole<float>(*decoded(0), "w"), ElementsAre(0, 0.5, 8, -6));
  EXPECT_EQ(decoded(0)->tensors().at(0).typeName, "uint8:row:scale=f32");
  EXPECT_EQ(decoded(0)->tensors().at(0).storedBytes, 4 + 8 + 2);
  EXPECT_THAT(readWhole<float>(*decoded(-1), "w"), ElementsAre(0, 6, 1, -6));
  EXPECT_THAT(decoded(2)->tensors().at(1).note, HasSubstr("not decoded"));
}

TEST_F(Onnx, ReadsAShortLastBlockButNoSizesThatTheCodesLack) {
  const auto product = [&](std::int64_t inputs, std::int64_t outputs, std::int64_t block) {
    return openModel(
        save(stored("w_Q4", 2, {1, 2, 8}, part(9, std::string(16, '\x97'))) +
             stored("s", 1, {2}, rawFloats({1, 3})) +
             node("MatMulNBits", {"x", "w_Q4", "s"}, "y",
                  setting("K", inputs) + setting("N", outputs) + setting("block_size", block))));
  };
  const std::vector<float> values = readWhole<float>(*product(19, 1, 16), "w");
  EXPECT_THAT(std::vector(values.begin() + 14, values.end()), ElementsAre(-1, 1, -3, 3, -3));
  for (const auto& model : {product(33, 1, 32), product(INT64_MAX, 1, 16), product(32, 0, 16),
                            product(32, -1, 16), product(32, 1, 0), product(32, 1, INT64_MAX)}) {
    EXPECT_EQ(model->tensors().at(1).bareCodes, BareCodes::Packed);
  }
}

TEST_F(Onnx, GivesAGemmsWeightItsNameAndShapeBack) {
  const auto model =
      openModel(save(stored("w_Transposed_quantized", 2, {2, 3}, part(9, "\1\2\3\4\5\6")) +
                     stored("w_Transposed_scale", 1, {}, rawFloats({2})) +
                     stored("w_Transposed_zero_point", 2, {}, part(9, "\1")) +
                     node("MatMulInteger", {"x", "w_Transposed_quantized"}, "y")));
  EXPECT_THAT(model->tensors().at(0).sourceShape(), ElementsAre(3, 2));
  EXPECT_THAT(readWhole<float>(*model, "w"), ElementsAre(0, 6, 2, 8, 4, 10));
}

TEST_F(Onnx, LabelsANumberedWeightWithItsNode) {
  const std::string values = rawFloats({1, 2});
  const auto model = openModel(
      save(stored("onnx::MatMul_7", 1, {1, 2}, values) + stored("query", 1, {1, 2}, values) +
           node("MatMul", {"query", "onnx::MatMul_7"}, "y", part(3, "/fc/MatMul"))));
  EXPECT_EQ(model->tensors().at(0).label.layer, "/fc/MatMul");
  EXPECT_EQ(model->tensors().at(1).label.text(), "");
}

}  // namespace
}  // namespace quantscope::test::wire
