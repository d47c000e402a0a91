#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <vector>

#include "kernels/kv/paged_cache.h"
#include "kernels/range.h"

namespace quantscope {

class Model;

/// Keys and values that a model made of some text: `layers.N.keys` and `layers.N.values`, each
/// [tokens, heads, head size]. Any thread may call any member.
class KvCapture {
 public:
  struct Part {
    std::size_t tensor = 0;
    std::int64_t heads = 0;
    std::int64_t headSize = 0;

    std::int64_t columns() const { return heads * headSize; }
  };

  struct Layer {
    std::int64_t number = 0;  ///< The N of its name.
    std::int64_t tokens = 0;
    Part keys;
    Part values;

    const Part& part(KvPart which) const { return which == KvPart::Keys ? keys : values; }
  };

  /// Both read only headers, and throw FileError.
  explicit KvCapture(const std::filesystem::path& path);
  explicit KvCapture(std::shared_ptr<const Model> file);

  const std::filesystem::path& path() const;
  const std::vector<Layer>& layers() const { return layers_; }

  /// Throws FileError.
  std::vector<float> read(const Part& part, Range tokens) const;

 private:
  std::shared_ptr<const Model> file_;
  std::vector<Layer> layers_;
};

}  // namespace quantscope
