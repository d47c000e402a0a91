#include "engine/readers/memory_model.h"

#include <stdexcept>

#include "engine/architecture/model_spec.h"
#include "engine/io/memory_source.h"
#include "engine/model/contents.h"

namespace quantscope {

std::shared_ptr<const Model> makeMemoryModel(std::vector<MemoryTensor> tensors,
                                             std::map<std::string, std::string> metadata) {
  Contents contents{.format = "memory", .metadata = std::move(metadata)};
  for (MemoryTensor& tensor : tensors) {
    const std::int64_t size = std::ssize(tensor.bytes);
    TensorInfo info{.name = std::move(tensor.name),
                    .type = tensor.type,
                    .typeName = std::string(toString(tensor.type)),
                    .shape = std::move(tensor.shape),
                    .storedBytes = size};
    checkShape(info, contents.format);
    if (info.readableBytes() != size) {
      throw std::invalid_argument("the bytes of " + info.name + " do not fit its type and shape");
    }
    contents.tensors.push_back({std::move(info), inMemory(std::move(tensor.bytes))});
  }
  return makeModel({.title = "Model in memory"}, withSpec(std::move(contents)));
}

}  // namespace quantscope
