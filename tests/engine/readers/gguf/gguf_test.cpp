#include "engine/export/export.h"
#include "engine/session/open_model.h"
#include "tests/engine/readers/gguf/gguf_writer.h"
#include "tests/engine/readers/model_files.h"

namespace quantscope::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

class Gguf : public testing::Test {
 protected:
  std::filesystem::path save(const std::string& bytes, const std::string& name = "m.gguf") const {
    writeFile(folder / name, bytes);
    return folder / name;
  }

  void saveParts() const {
    save(GgufWriter().part(0, 3, 2).key("general.name", 8, text("split")).bytes(), partName(1));
    save(GgufWriter().part(1, 3, 2).tensor("a", {1}, 0, bytesOf(1.5F)).bytes(), partName(2));
    save(GgufWriter().part(2, 3, 2).tensor("b", {1}, 0, bytesOf(2.5F)).bytes(), partName(3));
  }

  static std::string partName(int number) {
    return "m-0000" + std::to_string(number) + "-of-00003.gguf";
  }

  TemporaryFolder folder;
};

TEST_F(Gguf, ReadsVersionsTwoAndThree) {
  for (const std::uint32_t version : {2U, 3U}) {
    const auto model = openModel(save(GgufWriter()
                                          .tensor("none", {0, 4}, 0, "")
                                          .tensor("w", {2, 1}, 0, bytesOf(1.F) + bytesOf(-2.F))
                                          .bytes(version)));
    EXPECT_THAT(model->tensors()[0].shape, ElementsAre(4, 0));
    EXPECT_THAT(model->tensors()[1].shape, ElementsAre(1, 2));
    EXPECT_THAT(readWhole<float>(*model, "w"), ElementsAre(1.F, -2.F));
  }
}

TEST_F(Gguf, ShowsShortMetadataAndDescribesLongArrays) {
  std::string tokens = u32(8) + u64(100'000);
  for (int i = 0; i < 100'000; ++i) tokens += text(std::to_string(i));
  const auto model = openModel(save(GgufWriter()
                                        .key("tokens", 9, tokens)
                                        .key("nested", 9, u32(9) + u64(1) + u32(0) + u64(2) + "ab")
                                        .key("heads", 9, u32(1) + u64(2) + "\x08\xFF")
                                        .key("epsilon", 6, bytesOf(1e-5F))
                                        .key("flag", 7, "\x01")
                                        .key("name", 8, text("tiny\xFF"))
                                        .tensor("w", {1}, 0, bytesOf(3.F))
                                        .bytes()));
  const std::map<std::string, std::string> expected{
      {"tokens", "[100000 strings]"}, {"nested", "[1 arrays]"}, {"heads", "[8, -1]"},
      {"epsilon", "1e-05"},           {"flag", "true"},         {"name", "tiny\\xff"}};
  EXPECT_EQ(model->catalogue().metadata, expected);
  EXPECT_THAT(readWhole<float>(*model, "w"), ElementsAre(3.F));
}

TEST_F(Gguf, DecodesEveryTypeOfTheSchemeTableAsGgmlDoes) {
  const auto golden = openModel(dataPath("golden/outputs.safetensors"));
  const std::map<std::string, std::uint32_t> types{
      {"q4_0", 2},    {"q4_1", 3},    {"q5_0", 6},  {"q5_1", 7},  {"q8_0", 8},
      {"q2_k", 10},   {"q3_k", 11},   {"q4_k", 12}, {"q5_k", 13}, {"q6_k", 14},
      {"iq4_nl", 20}, {"iq4_xs", 23}, {"mxfp4", 39}};
  for (const auto& [scheme, id] : types) {
    SCOPED_TRACE(scheme);
    const auto packed = readWhole<char>(*golden, scheme + ".matrix.packed");
    // Four axes must not be taken for a convolution: blocks follow the first.
    const auto model = openModel(
        save(GgufWriter().tensor("w", {512, 2, 2, 4}, id, {packed.begin(), packed.end()}).bytes()));
    const TensorInfo& tensor = model->tensors().front();
    ASSERT_TRUE(tensor.packed);
    EXPECT_EQ(toString(tensor.packed->scheme), scheme);
    EXPECT_EQ(tensor.storedBytes, std::ssize(packed));
    EXPECT_EQ(readWhole<float>(*model, "w"), readWhole<float>(*golden, scheme + ".matrix.decoded"));
  }
}

TEST_F(Gguf, DecodesTheLatticeTypesAsGgmlDoes) {
  const auto golden = openModel(dataPath("golden/outputs.safetensors"));
  const std::map<std::string, std::uint32_t> types{{"iq1_s", 19},  {"iq1_m", 29}, {"iq2_xxs", 16},
                                                   {"iq2_xs", 17}, {"iq2_s", 22}, {"iq3_xxs", 18},
                                                   {"iq3_s", 21}};
  for (const auto& [scheme, id] : types) {
    const auto packed = readWhole<char>(*golden, scheme + ".random.packed");
    const auto model = openModel(
        save(GgufWriter().tensor("w", {512, 2}, id, {packed.begin(), packed.end()}).bytes()));
    EXPECT_EQ(readWhole<float>(*model, "w"), readWhole<float>(*golden, scheme + ".random.decoded"))
        << scheme;
  }
}

TEST_F(Gguf, CarriesOtherTypesThroughExportAndDecoding) {
  const std::string known(292, 'k');
  const std::string unknown(64, 'u');
  const auto model = openModel(save(
      GgufWriter().tensor("fork", {100}, 200, unknown).tensor("q8", {256}, 15, known).bytes()));
  EXPECT_EQ(model->tensors()[0].typeName, "GGUF type 200");
  EXPECT_EQ(model->tensors()[1].typeName, "Q8_K");

  Task task;
  EXPECT_THAT(decodeModel(*model, DataType::F32, {.path = folder / "out.safetensors"}, task),
              ElementsAre(HasSubstr("GGUF type 200"), HasSubstr("Q8_K")));
  Quantizer quantizer({.choice = DeviceChoice::Cpu});
  exportModel(quantizer, model, {}, {.path = folder / "out.h5"}, task);
  EXPECT_EQ(openModel(folder / "out.h5")->tensors()[1].typeName, "Q8_K");
  for (const char* name : {"out.safetensors", "out.h5"}) {
    const auto written = openModel(folder / name);
    EXPECT_THAT(readWhole<char>(*written, "fork"), testing::ElementsAreArray(unknown));
    EXPECT_THAT(readWhole<char>(*written, "q8"), testing::ElementsAreArray(known));
  }
}

TEST_F(Gguf, AnyPartOpensTheWholeModel) {
  saveParts();
  for (const int number : {1, 2, 3}) {
    const auto model = openModel(folder / partName(number));
    EXPECT_EQ(model->catalogue().files.size(), 3U);
    EXPECT_THAT(model->catalogue().metadata, ElementsAre(testing::Pair("general.name", "split")));
    EXPECT_THAT(readWhole<float>(*model, "a"), ElementsAre(1.5F));
    EXPECT_THAT(readWhole<float>(*model, "b"), ElementsAre(2.5F));
  }
  EXPECT_EQ(openModel(folder.path())->tensors().size(), 2U);
}

TEST_F(Gguf, NamesThePartThatIsWrong) {
  saveParts();
  const std::filesystem::path first = folder / partName(1);
  const std::string second = readFile(folder / partName(2));
  EXPECT_THAT(openingError(save(second)), HasSubstr("name it NAME-00002-of-00003.gguf"));
  save(second, partName(3));
  EXPECT_THAT(openingError(first), HasSubstr(partName(3) + ": is not part 3 of 3"));
  save(GgufWriter().part(2, 3, 2).bytes(), partName(3));
  EXPECT_THAT(openingError(first), HasSubstr("hold 1 tensors instead of 2"));
  save("version https://git-lfs.github.com/spec/v1\n", partName(3));
  EXPECT_THAT(openingError(first), HasSubstr(partName(3) + ": is a Git LFS pointer"));
  remove(folder / partName(3));
  EXPECT_THAT(openingError(first), HasSubstr(partName(3) + "' is missing"));
}

TEST_F(Gguf, RefusesWhatItCannotReadWithTheCause) {
  constexpr std::uint64_t kHuge = std::uint64_t{1} << 62;
  std::string deep;
  for (int level = 0; level < 70; ++level) deep += u32(9) + u64(1);
  const std::string block(32, '\0');
  const std::vector<std::pair<std::string, std::string>> cases{
      {GgufWriter().bytes(1), "version 1"},
      {GgufWriter().bytes(3U << 24), "big-endian"},
      {GgufWriter().bytes(4), "version 4"},
      {"GGUF" + u32(3) + u64(kHuge) + u64(0), "more tensors than the limit"},
      {"GGUF" + u32(3) + u64(0) + u64(kHuge), "more metadata keys than the limit"},
      {GgufWriter().key("k", 8, u64(kHuge)).bytes(), "beyond the limit"},
      {GgufWriter().key("k", 9, u32(12) + u64(kHuge)).bytes(), "beyond the limit"},
      {GgufWriter().key("k", 9, deep).bytes(), "nested more than 64"},
      {GgufWriter().key("k", 13, "").bytes(), "unknown type 13"},
      {GgufWriter().key("k", 0, "a").key("k", 0, "b").bytes(), "key 'k' twice"},
      {GgufWriter().key("general.alignment", 4, u32(0)).bytes(), "alignment is 0"},
      {GgufWriter().key("general.alignment", 5, bytesOf(-8)).bytes(), "alignment is '-8'"},
      {GgufWriter().tensor("w", std::vector<std::uint64_t>(33, 1), 0, block).bytes(), "33 axes"},
      {GgufWriter().tensor("w", {kHuge, 4}, 0, block).bytes(), "beyond the limit"},
      {GgufWriter().tensor("w", {16, 2}, 2, block).bytes(), "needs a multiple of 32"},
      {GgufWriter().tensor("a", {9}, 0, block).tensor("b", {1}, 0, block).bytes(), "overlaps"},
      {GgufWriter().tensor("a", {1}, 0, block).tensor("a", {1}, 0, block).bytes(), "two tensors"},
  };
  for (const auto& [bytes, cause] : cases) {
    EXPECT_THAT(openingError(save(bytes)), AllOf(HasSubstr("m.gguf: "), HasSubstr(cause)));
  }
}

TEST_F(Gguf, CutAnywhereIsTruncated) {
  const std::string whole = GgufWriter()
                                .key("names", 9, u32(8) + u64(2) + text("a") + text("b"))
                                .tensor("w", {8}, 0, std::string(32, '\0'))
                                .bytes();
  for (std::size_t size = 4; size < whole.size(); ++size) {
    EXPECT_THAT(openingError(save(whole.substr(0, size))), HasSubstr("is truncated")) << size;
  }
}

}  // namespace
}  // namespace quantscope::test
