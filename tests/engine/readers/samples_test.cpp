// Checks every file in tests/data/samples against what its own library reads. To add a case, add
// the file and its entry in expected.json.

#include <cmath>
#include <map>
#include <nlohmann/json.hpp>

#include "engine/model/float_conversion.h"
#include "engine/session/open_model.h"
#include "tests/engine/readers/model_files.h"

namespace quantscope::test {
namespace {

using testing::HasSubstr;

/// The entries that have `key`.
std::map<std::string, nlohmann::json> samplesWith(const char* key) {
  const auto expected = nlohmann::json::parse(readFile(dataPath("samples/expected.json")));
  std::map<std::string, nlohmann::json> samples;
  for (const auto& [name, entry] : expected.items()) {
    if (entry.contains(key)) samples[name] = entry;
  }
  return samples;
}

/// `precision` is relative to the sum of magnitudes.
void expectSums(DataType type, const std::vector<std::byte>& bytes, const nlohmann::json& expected,
                double precision = 1e-12) {
  std::vector<double> values(bytes.size() / bytesOf(type));
  convertFloats(type, bytes, DataType::F64, reinterpret_cast<std::byte*>(values.data()));
  double sum = 0;
  double absoluteSum = 0;
  double weightedSum = 0;
  int nonFinite = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (!std::isfinite(values[i])) {
      ++nonFinite;
      continue;
    }
    sum += values[i];
    absoluteSum += std::abs(values[i]);
    weightedSum += static_cast<double>(i % 251 + 1) * values[i];
  }
  const double tolerance = precision * expected["abs_sum"].get<double>();
  EXPECT_NEAR(sum, expected["sum"].get<double>(), tolerance);
  EXPECT_NEAR(absoluteSum, expected["abs_sum"].get<double>(), tolerance);
  EXPECT_NEAR(weightedSum, expected["weighted_sum"].get<double>(), 251 * tolerance);
  EXPECT_EQ(nonFinite, expected["non_finite"].get<int>());
}

void expectValues(const PreparedModel& model, std::size_t index, const nlohmann::json& expected) {
  const TensorInfo& tensor = model.tensors()[index];
  const auto values = readWhole<std::byte>(model, tensor.name);
  if (!expected.contains("scaled")) return expectSums(tensor.type, values, expected);

  // The library multiplied in float64.
  expectSums(tensor.type, values, expected["scaled"], 1e-7);
  ASSERT_TRUE(tensor.packed);
  std::vector<std::byte> codes(tensor.elements());
  model.readPlane(index, 0, 0, codes);
  expectSums(dataTypeNamed(tensor.typeName).value(), codes, expected);
}

TEST(Samples, HoldWhatTheirLibraryReads) {
  const auto samples = samplesWith("tensors");
  ASSERT_GE(samples.size(), 69U);
  for (const auto& [name, entry] : samples) {
    SCOPED_TRACE(name);
    const auto model = openModel(dataPath("samples") / name);
    ASSERT_EQ(model->tensors().size(), entry["tensors"].size());
    for (const nlohmann::json& expected : entry["tensors"]) {
      const auto tensorName = expected["name"].get<std::string>();
      SCOPED_TRACE(tensorName);
      const std::size_t index = model->find(tensorName).value();
      const TensorInfo& tensor = model->tensors()[index];
      EXPECT_EQ(tensor.typeName, expected["dtype"].get<std::string>());
      EXPECT_EQ(tensor.shape, expected["shape"].get<std::vector<std::int64_t>>());
      ASSERT_EQ(isFloating(tensor.type), expected.contains("sum"));
      if (isFloating(tensor.type)) expectValues(*model, index, expected);
    }
  }
}

TEST(Samples, ThatAreBrokenNameTheFileAndTheCause) {
  const std::map<std::string, std::string> wording{{"truncated", "is truncated"},
                                                   {"lfs_pointer", "Git LFS pointer"},
                                                   {"html_page", "web page"},
                                                   {"empty_file", "is empty"},
                                                   {"not_a_model", "not a model"},
                                                   {"missing_shard", "is missing"},
                                                   {"missing_external_data", "is missing"}};
  const auto samples = samplesWith("cause");
  ASSERT_GE(samples.size(), 19U);
  for (const auto& [name, entry] : samples) {
    const std::string error = openingError(dataPath("samples") / name);
    EXPECT_THAT(error, HasSubstr(name + ": "));
    EXPECT_THAT(error, HasSubstr(wording.at(entry["cause"].get<std::string>())));
    if (entry.contains("mentions")) {
      EXPECT_THAT(error, HasSubstr(entry["mentions"].get<std::string>()));
    }
  }
}

}  // namespace
}  // namespace quantscope::test
