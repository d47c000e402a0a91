// Checks each file in tests/data/variants, to the byte, against what its own library holds. To add
// a case, extend generate.py there.

#include "tests/engine/readers/model_files.h"

#include "engine/session/open_model.h"

namespace quantscope::test {
namespace {

TEST(Variants, HoldWhatTheirLibraryHolds) {
  const std::filesystem::path folder = dataPath("variants/expected");
  int count = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    if (entry.is_directory()) continue;
    ++count;
    const auto name = entry.path().lexically_relative(folder).replace_extension();
    SCOPED_TRACE(name);
    const auto expected = openModel(entry.path());
    const auto model = openModel(dataPath("variants") / name);
    ASSERT_EQ(model->tensors().size(), expected->tensors().size());
    for (std::size_t i = 0; i < model->tensors().size(); ++i) {
      const TensorInfo& tensor = model->tensors()[i];
      SCOPED_TRACE(tensor.name);
      ASSERT_EQ(tensor.name, expected->tensors()[i].name);
      EXPECT_EQ(tensor.typeName, expected->tensors()[i].typeName);
      EXPECT_EQ(tensor.shape, expected->tensors()[i].shape);
      EXPECT_EQ(readWhole(*model, tensor.name), readWhole(*expected, tensor.name));
    }
  }
  EXPECT_GE(count, 20);
}

}  // namespace
}  // namespace quantscope::test
