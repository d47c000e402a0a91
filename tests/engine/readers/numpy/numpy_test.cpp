#include "engine/session/open_model.h"
#include "tests/engine/io/zip_bytes.h"
#include "tests/engine/readers/model_files.h"

namespace quantscope::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::string npy(const std::string& descr, const std::string& shape, const std::string& data = "") {
  const std::string header =
      "{'descr': " + descr + ", 'fortran_order': False, 'shape': " + shape + ", }  \n";
  return std::string("\x93NUMPY\1\0", 8) + littleEndian<std::uint16_t>(header.size()) + header +
         data;
}

class NumPy : public testing::Test {
 protected:
  std::filesystem::path save(const std::string& bytes) {
    writeFile(folder / "w.data", bytes);
    return folder / "w.data";
  }

  TemporaryFolder folder;
};

TEST_F(NumPy, ReadsTheHeaderOfPython2) {
  const auto model = openModel(save(npy("'|u1'", "(1L, 2L)", "\3\4")));
  EXPECT_THAT(model->tensors().at(0).shape, ElementsAre(1, 2));
  EXPECT_THAT(readWhole(*model, "w"), ElementsAre(3, 4));
}

TEST_F(NumPy, ListsArraysThatAreNotNumbersBesideTheOthers) {
  const auto model = openModel(save(zipBytes({
      {"a.npy", npy("'|O'", "()", "pickle")},
      {"b.npy", npy("[('x]', '<f4'), ('y', [('z', '|u1')])]", "(1,)", "12345")},
      {"c.npy", npy("'<M8[ns]'", "(1,)", "12345678")},
      {"d.npy", npy("'<f4'", "()", littleEndian(2.5F))},
      {"notes.txt", "not an array"},
  })));
  std::vector<std::string> types;
  for (const TensorInfo& tensor : model->tensors()) types.push_back(tensor.typeName);
  EXPECT_THAT(types, ElementsAre("object", "record", "datetime64", "float32"));
  EXPECT_THAT(readWhole<float>(*model, "d"), ElementsAre(2.5F));
}

TEST_F(NumPy, RefusesWhatItCannotRead) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {npy("'|O'", "()", "pickle"), "pickled Python objects"},
      {npy("'<f3'", "()", "123"), "unknown type '<f3'"},
      {npy("'<f4'", "(-1,)"), "no valid header"},
      {npy("'<f4", "()"), "no valid header"},
      {npy("'<f4'", "(4294967296, 4294967296)"), "limit"},
      {npy("'<U2000000000'", "(1000000000000,)"), "is truncated"},
      {std::string("\x93NUMPY\4\0", 8), "version 4"},
      {std::string("\x93NUMPY\2\0\xFF\xFF\xFF\xFF", 12), "limit"},
  };
  for (const auto& [bytes, cause] : cases) EXPECT_THAT(openingError(save(bytes)), HasSubstr(cause));
}

}  // namespace
}  // namespace quantscope::test
