#include "engine/export/export.h"
#include "engine/session/open_model.h"
#include "tests/engine/model/memory_model.h"
#include "tests/engine/readers/model_files.h"

namespace quantscope::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class DecodeModel : public testing::Test {
 protected:
  std::vector<std::string> decode(DataType type, const char* name = "out.safetensors") {
    Task task;
    return decodeModel(*model_, type, {folder_ / name}, task);
  }

  TemporaryFolder folder_;
  ModelPointer model_ =
      makeMemoryModel({memoryTensor<float>("large", DataType::F32, {2}, {1, -1e6F}),
                       memoryTensor<std::uint8_t>("fp8", DataType::F8E4M3, {}, {0x7E}),
                       memoryTensor<std::uint16_t>("none", DataType::BF16, {0, 3}, {}),
                       memoryTensor<std::int64_t>("ids", DataType::I64, {1}, {-5})},
                      {{"format", "pt"}});
};

TEST_F(DecodeModel, WidensFloatsAndCarriesTheRest) {
  EXPECT_THAT(decode(DataType::F64), IsEmpty());
  const auto decoded = openModel(folder_ / "out.safetensors");
  EXPECT_EQ(decoded->catalogue().format, "safetensors");
  EXPECT_EQ(decoded->catalogue().metadata, model_->catalogue().metadata);
  EXPECT_THAT(readWhole<double>(*decoded, "large"), ElementsAre(1, -1e6));
  EXPECT_THAT(readWhole<double>(*decoded, "fp8"), ElementsAre(448));
  EXPECT_THAT(readWhole<std::int64_t>(*decoded, "ids"), ElementsAre(-5));
  EXPECT_THAT(decoded->tensors()[decoded->find("none").value()].shape, ElementsAre(0, 3));
}

TEST_F(DecodeModel, ClipsAndSaysSo) {
  EXPECT_THAT(decode(DataType::F16),
              ElementsAre("large: 1 value was clipped to the range of float16"));
  EXPECT_THAT(readWhole<std::uint16_t>(*openModel(folder_ / "out.safetensors"), "large"),
              ElementsAre(0x3C00, 0xFBFF));
}

TEST_F(DecodeModel, ConvertsTensorsOfManyPieces) {
  std::vector<float> values(600'001);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i);
  model_ = makeMemoryModel({memoryTensor("w", DataType::F32, {std::ssize(values)}, values)});
  decode(DataType::F64);
  EXPECT_EQ(readWhole<double>(*openModel(folder_ / "out.safetensors"), "w"),
            std::vector<double>(values.begin(), values.end()));
}

TEST_F(DecodeModel, RefusesOtherTypesAndFormats) {
  EXPECT_THAT(fileErrorOf([&] { decode(DataType::I32); }), HasSubstr("decoded to int32"));
  EXPECT_THAT(fileErrorOf([&] { decode(DataType::F32, "out.h5"); }), HasSubstr(".safetensors"));
  EXPECT_THAT(filesIn(folder_), IsEmpty());
}

}  // namespace
}  // namespace quantscope::test
