#include "tests/window/formula_model.h"

#include <cstring>

#include "engine/errors.h"

namespace quantscope::test {
namespace {

Catalogue catalogueOf(const FormulaModel::Shapes& shapes) {
  Catalogue catalogue{.title = "formula", .format = "test"};
  for (const auto& [name, shape] : shapes) {
    TensorInfo info{.name = name, .typeName = "float32", .shape = shape};
    info.storedBytes = info.readableBytes();
    catalogue.tensors.push_back(std::move(info));
  }
  return catalogue;
}

}  // namespace

FormulaModel::FormulaModel(const Shapes& shapes) : Model(catalogueOf(shapes)) {}

float FormulaModel::weight(std::size_t tensor, std::int64_t index) {
  std::uint64_t bits = (static_cast<std::uint64_t>(index) + 1) * 0x9E3779B97F4A7C15U;
  bits = (bits ^ (bits >> 29)) * 0xBF58476D1CE4E5B9U;
  const float uniform = static_cast<float>(bits >> 40) * 0x1p-23F - 1;
  return 0.05F * uniform * (index % 32 == 5 ? static_cast<float>(1 + tensor % 8) : 1);
}

void FormulaModel::read(std::size_t tensor, std::int64_t offset, std::span<std::byte> out) const {
  if (std::this_thread::get_id() == ownThread_) readOnOwnThread_ = true;
  {
    std::unique_lock lock(mutex_);
    ++waiting_;
    released_.wait(lock, [&] { return !held_ || tensor == exempt_; });
    --waiting_;
  }
  if (failing_) throw FileError("formula", "the disk has gone");
  bytesRead_ += std::ssize(out);
  std::int64_t index = offset / 4;
  for (std::size_t at = 0; at < out.size(); at += 4) {
    const float value = weight(tensor, index++);
    std::memcpy(&out[at], &value, sizeof value);
  }
}

void FormulaModel::hold(std::optional<std::size_t> exempt) {
  const std::lock_guard lock(mutex_);
  held_ = true;
  exempt_ = exempt;
  released_.notify_all();
}

void FormulaModel::release() {
  const std::lock_guard lock(mutex_);
  held_ = false;
  released_.notify_all();
}

}  // namespace quantscope::test
