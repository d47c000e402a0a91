#include "engine/kv/cache_error.h"

#include <gmock/gmock.h>

#include <cmath>

#include "engine/kv/cache_size.h"
#include "engine/session/open_model.h"
#include "tests/engine/model/memory_model.h"
#include "tests/support/files.h"

namespace quantscope {
namespace {

using testing::HasSubstr;

KvErrors measure(const KvCapture& capture, const KvSettings& settings) {
  Task task;
  return measureKvErrors(capture, settings, {}, task);
}

template <typename Element>
std::vector<Element> valuesOf(const PreparedModel& model, const std::string& name) {
  const std::size_t tensor = model.find(name).value();
  std::vector<Element> values(model.tensors()[tensor].readableBytes() / sizeof(Element));
  model.read(tensor, 0, std::as_writable_bytes(std::span(values)));
  return values;
}

MemoryTensor filled(const char* name, std::vector<std::int64_t> shape, float value = 1) {
  std::int64_t count = 1;
  for (const std::int64_t length : shape) count *= length;
  return memoryTensor(name, DataType::F32, std::move(shape), std::vector<float>(count, value));
}

// Beside keys and values, the file has PyTorch's casts of them and its float64 SQNR of each head.
TEST(KvErrors, AgreeWithPyTorch) {
  const auto file = openModel(test::dataPath("kv/keys_values_v1.safetensors"));
  const KvCapture capture(file);
  for (const KvElement type : {KvElement::E4M3, KvElement::E5M2, KvElement::BF16}) {
    const KvErrors errors = measure(capture, {type, KvLayout::Split});
    EXPECT_THAT(errors.warnings(), testing::IsEmpty());
    for (const std::size_t layer : {0, 1}) {
      const auto pages =
          writePage(capture, layer, 0, {type, KvLayout::Flash, 20}, errors.scalesOf(layer));
      for (const KvPart part : kKvParts) {
        const std::string name = "torch." + std::to_string(layer) + '.' +
                                 std::string(toString(part)) + '.' + std::string(toString(type));
        EXPECT_EQ(pages[part].bytes, valuesOf<std::byte>(*file, name)) << name;
        const auto sqnr = valuesOf<double>(*file, name + ".sqnr");
        for (const std::size_t head : {0, 1, 2}) {
          EXPECT_NEAR(*errors.layers[layer][part].heads[head].sqnrDb(), sqnr[head], 1e-9) << name;
        }
      }
    }
  }
}

TEST(KvErrors, CountWhatIsClippedErasedOrNotFinite) {
  const KvCapture capture(
      makeMemoryModel({memoryTensor("model.layers.7.keys", DataType::F32, {2, 1, 3},
                                    std::vector<float>{896, 1e-4F, NAN, -INFINITY, 0, 2}),
                       filled("model.layers.7.values", {2, 2, 5}, 0)}));
  EXPECT_EQ(capture.layers().at(0).number, 7);
  const KvErrors fitted = measure(capture, {});
  EXPECT_EQ(fitted.scalesOf(0), (ByPart<float>{2, 1}));
  EXPECT_EQ(fitted.total.keys.clipped, 0);
  EXPECT_EQ(fitted.total.values.count, 20);
  EXPECT_EQ(fitted.total.values.sqnrDb(), std::nullopt);

  const KvErrors plain = measure(capture, {.scales = {1.0F, 1.0F}});
  EXPECT_EQ(plain.total.keys.maxError, 448);
  EXPECT_EQ(plain.total.keys.zeroed, 1);
  EXPECT_THAT(plain.warnings(),
              testing::ElementsAre(HasSubstr("clips 1 element"), HasSubstr("Inf in 2 elements")));

  EXPECT_THROW(measure(capture, {.layout = KvLayout::Split}), FileError);
  EXPECT_THROW(writePage(capture, 0, 1, {}, {1, 1}), std::out_of_range);
  EXPECT_THAT(kvMismatch(capture, {.layers = {{1, 64, 64}}}), HasSubstr("1 head of 64"));
  EXPECT_EQ(kvMismatch(capture, {.layers = {{1, 3, 5}}}), "");
}

TEST(KvErrors, CoverEveryBatchOfALongCapture) {
  std::vector<float> keys(5 << 18, 1);
  keys.back() = 896;
  const KvCapture capture(
      makeMemoryModel({memoryTensor("layers.0.keys", DataType::F32, {5, 4, 1 << 16}, keys),
                       filled("layers.0.values", {5, 1, 1})}));
  const KvErrors errors = measure(capture, {.pageSlots = 2});
  EXPECT_EQ(errors.layers[0].keys.scale, 2);
  EXPECT_EQ(errors.layers[0].keys.heads[3].peak, 896);
  EXPECT_EQ(errors.total.keys.count, 5 << 18);
  EXPECT_EQ(errors.total.keys.errorSquares, 0);
}

TEST(KvCapture, SaysWhatIsWrongWithAFile) {
  const MemoryTensor keys = filled("layers.0.keys", {2, 1, 4});
  const MemoryTensor values = filled("layers.0.values", {2, 1, 4});
  for (const auto& [file, cause] : std::vector<std::pair<ModelPointer, const char*>>{
           {makeMemoryModel({filled("keys", {2, 1, 4})}), "holds no tensors named"},
           {makeMemoryModel({keys}), "'layers.0.values' is missing"},
           {makeMemoryModel({values}), "'layers.0.keys' is missing"},
           {makeMemoryModel({keys, filled("layers.0.values", {2, 4})}), "has the shape 2 × 4"},
           {makeMemoryModel({keys, filled("layers.0.values", {3, 1, 4})}), "the values of 3"},
           {makeMemoryModel({keys, values}, {{"quantscope.keys_values", "2"}}), "version '2'"}}) {
    const auto open = [model = file] { return KvCapture(model); };
    EXPECT_THAT(open, testing::ThrowsMessage<FileError>(HasSubstr(cause)));
  }
}

}  // namespace
}  // namespace quantscope
