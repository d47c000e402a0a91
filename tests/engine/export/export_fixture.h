#pragma once

// What the tests of the export targets share.

#include <gmock/gmock.h>

#include <map>
#include <string>
#include <vector>

#include "engine/export/export.h"
#include "tests/engine/model/memory_model.h"
#include "tests/engine/readers/model_files.h"

namespace quantscope::test {

/// Bell-shaped values that depend on the name.
MemoryTensor randomTensor(const std::string& name, std::vector<std::int64_t> shape,
                          DataType type = DataType::F32, float deviation = 0.05F);

/// One layer with 128 channels and 96 in its MLP, and an untied head.
std::vector<MemoryTensor> llamaTensors(DataType type = DataType::BF16);

/// Two layers with 64 channels, under the names of the original checkpoint.
std::vector<MemoryTensor> gpt2Tensors();

MemoryTensor& tensorNamed(std::vector<MemoryTensor>& tensors, const std::string& name);

/// The first scheme is the default.
Recipe recipeFrom(const std::string& scheme,
                  const std::vector<std::pair<std::string, std::string>>& rules = {});

std::vector<float> floatsOf(const PreparedModel& model, const std::string& name);

const Assignment& assignmentOf(const ExportPlan& plan, const std::string& name);

class ExportFixture : public testing::Test {
 protected:
  /// Writes a model folder with a tokenizer, and opens it.
  ModelPointer makeFolder(const std::vector<MemoryTensor>& tensors,
                          const std::string& config = R"({"model_type": "llama"})",
                          const std::string& name = "source");

  /// Exports into the temporary folder, and checks the plan and the progress against the result.
  ExportPlan exportAs(const ModelPointer& model, const Recipe& recipe, Destination destination);

  std::string errorOf(const ModelPointer& model, const Recipe& recipe, Destination destination);

  /// What the plan's tensor decodes to, before any rounding to its type.
  std::vector<float> decodedOf(const ExportPlan& plan, std::size_t tensor);

  /// Expects `values` to have the error that the plan gives for the tensor.
  static void expectPlannedError(const ExportPlan& plan, std::size_t tensor,
                                 const std::vector<float>& values);

  /// Expects the export to hold each tensor under its name, with the planned error.
  void expectPlannedValues(const ExportPlan& plan, const std::string& output);

  TemporaryFolder folder_;
  Quantizer quantizer_{{DeviceChoice::Cpu, 2}};
};

}  // namespace quantscope::test
