// Pickles that PyTorch would not write, spelt in the readable operations of protocol 0.

#include <fmt/core.h>

#include "engine/session/open_model.h"
#include "tests/engine/io/zip_bytes.h"
#include "tests/engine/readers/model_files.h"

namespace quantscope::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

/// A view of the four floats 1, 2, 3, 4. `view` is its offset, size and stride.
std::string tensor(std::string_view view = "I0\n(I4\nt(I1\nt",
                   std::string_view storage = "FloatStorage\nV0\n") {
  return fmt::format("ctorch._utils\n_rebuild_tensor_v2\n((Vstorage\nctorch\n{}Vcpu\nI4\ntQ{}tR",
                     storage, view);
}

std::string repeated(std::string_view text, int count) {
  std::string all;
  while (count-- > 0) all += text;
  return all;
}

class PyTorch : public testing::Test {
 protected:
  std::filesystem::path save(const std::string& pickle) {
    const std::string floats =
        littleEndian(1.0F) + littleEndian(2.0F) + littleEndian(3.0F) + littleEndian(4.0F);
    writeFile(folder / "m.pt", zipBytes({{"m/data.pkl", pickle}, {"m/data/0", floats}}));
    return folder / "m.pt";
  }

  std::string errorOf(const std::string& pickle) { return openingError(save(pickle + ".")); }

  TemporaryFolder folder;
};

TEST_F(PyTorch, PassesOverCallsWithoutMakingThem) {
  const std::string call = fmt::format("cos\nmkdir\n(V{}\ntR", (folder / "made").string());
  const auto model =
      openModel(save("(Vcall\n" + call + "Vw\n" + tensor("I1\n(I2\nt(I2\nt") + "d."));
  ASSERT_EQ(model->tensors().size(), 1U);
  EXPECT_THAT(readWhole<float>(*model, "w"), ElementsAre(2, 4));
  EXPECT_THAT(filesIn(folder), ElementsAre("m.pt"));
}

TEST_F(PyTorch, ReadsTheOrderedDictionaryOfPython2) {
  const auto model = openModel(save("ccollections\nOrderedDict\n(((Vw\n" + tensor() + "lltR."));
  EXPECT_THAT(readWhole<float>(*model, "w"), ElementsAre(1, 2, 3, 4));
}

TEST_F(PyTorch, DoesNotPassOffANegatedViewAsItsStorage) {
  const auto model = openModel(save(tensor("I0\n(I4\nt(I1\ntI0\nN(Vneg\nI1\nd") + "."));
  EXPECT_EQ(model->tensors().at(0).type, DataType::Other);
  EXPECT_EQ(model->tensors().at(0).typeName, "float32 (neg view)");
}

TEST_F(PyTorch, RefusesTensorsThatItsStoragesCannotHold) {
  EXPECT_THAT(errorOf(tensor("I1\n(I4\nt(I1\nt")), HasSubstr("not lie within its storage"));
  EXPECT_THAT(errorOf(tensor("I0\n(I2\nt(t")), HasSubstr("not lie within its storage"));
  EXPECT_THAT(errorOf(tensor("I3\n(I2\nt(I-1\nt")), HasSubstr("impossible size"));
  EXPECT_THAT(errorOf(tensor("I0\n(I1000000000000\nt(I0\nt")), HasSubstr("expands to more than"));
  EXPECT_THAT(errorOf(tensor("I0\n(" + repeated("I1\n", 33) + "t(t")), HasSubstr("33 axes"));
  EXPECT_THAT(errorOf(tensor("I0\n(t(t", "FloatStorage\nV7\n")), HasSubstr("member 'm/data/7'"));
  EXPECT_THAT(errorOf(tensor("I0\n(t(t", "OddStorage\nV0\n")), HasSubstr("'torch.OddStorage'"));
  EXPECT_THAT(errorOf("ctorch._utils\n_rebuild_tensor_v2\n)R"), HasSubstr("has no storage"));
  EXPECT_THAT(errorOf("ctorch._utils\n_rebuild_new\n)R"), HasSubstr("cannot be followed"));
}

TEST_F(PyTorch, RefusesPicklesThatMakeNoSense) {
  for (const char* pickle : {"", "R", "N(R", "t", "g5\n", "NNa", "(Nd", "\xFF", "\x80\x09N"}) {
    EXPECT_THAT(errorOf(pickle), HasSubstr("is damaged: its pickle")) << pickle;
  }
  EXPECT_THAT(errorOf("X\xFF\xFF\xFF\x7F"), HasSubstr("is truncated"));
  EXPECT_THAT(errorOf("(Vepoch\nI3\nd"), HasSubstr("without any tensor"));
}

TEST_F(PyTorch, BoundsNestingAndRepetition) {
  EXPECT_EQ(openModel(save(tensor() + repeated("\x85", 63) + "."))->tensors().size(), 1U);
  EXPECT_THAT(errorOf(tensor() + repeated("\x85", 100'000)), HasSubstr("nested more than 64"));

  // Each level is a pair of the level below.
  const std::string doubling = repeated("2\x86", 50);
  EXPECT_THAT(errorOf(tensor() + doubling), HasSubstr("limit"));
  EXPECT_EQ(openModel(save("]" + doubling + tensor() + "\x86."))->tensors().at(0).name, "1");
}

TEST_F(PyTorch, SaysThatEveryCutOfALegacyFileIsTruncated) {
  const std::string whole = readFile(dataPath("variants/pytorch/protocol4_legacy.pth"));
  for (std::size_t size = 32; size < whole.size(); size += 13) {
    writeFile(folder / "cut", whole.substr(0, size));
    EXPECT_THAT(openingError(folder / "cut"), HasSubstr("is truncated")) << size;
  }
}

}  // namespace
}  // namespace quantscope::test
