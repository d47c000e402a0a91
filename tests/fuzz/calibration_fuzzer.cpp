// An importance matrix or sample inputs, and how their names are matched with a model's.

#include "engine/errors.h"
#include "engine/targets/prepare.h"
#include "tests/engine/model/memory_model.h"
#include "tests/fuzz/harness.h"

namespace quantscope::fuzz {
namespace {

MemoryTensor zeros(const char* name, const std::vector<std::int64_t>& shape, std::size_t count) {
  return memoryTensor(name, DataType::F32, shape, std::vector<float>(count));
}

}  // namespace

void test(Input input) {
  static const auto model =
      makeMemoryModel({zeros("model.layers.0.self_attn.q_proj.weight", {2, 32}, 64),
                       zeros("model.layers.0.mlp.experts.gate_up_proj", {4, 2, 32}, 256),
                       zeros("model.layers.0.mlp.experts.3.down_proj.weight", {2, 32}, 64)});
  const std::filesystem::path path = save(input);
  Task task;
  try {
    prepare(model, {.imatrix = path}, task);
  } catch (const FileError&) {
    prepare(model, {.activations = path}, task);
  }
}

}  // namespace quantscope::fuzz
