// Models that the onnx package would not write, laid out field by field.

#include "engine/session/open_model.h"
#include "tests/engine/io/zip_bytes.h"
#include "tests/engine/readers/model_files.h"

namespace quantscope::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::string varint(std::uint64_t value) {
  std::string bytes;
  for (; value > 127; value >>= 7) bytes += static_cast<char>(value | 128);
  return bytes + static_cast<char>(value);
}

std::string number(int field, std::int64_t value) { return varint(field << 3) + varint(value); }

std::string part(int field, const std::string& bytes) {
  return varint(field << 3 | 2) + varint(bytes.size()) + bytes;
}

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

}  // namespace
}  // namespace quantscope::test
