#include "engine/readers/adapter/low_rank.h"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <utility>

#include "engine/io/memory_source.h"
#include "engine/model/float_conversion.h"
#include "engine/model/stored_values.h"

namespace quantscope {
namespace {

std::vector<float> allFloatsOf(const StoredTensor& tensor) {
  return floatsOf(tensor, {0, tensor.info.elements()});
}

std::vector<float> withAxesExchanged(const std::vector<float>& matrix, std::int64_t rows) {
  const std::int64_t columns = std::ssize(matrix) / rows;
  std::vector<float> turned(matrix.size());
  for (std::int64_t i = 0; i < std::ssize(matrix); ++i) {
    turned[i % columns * rows + i / columns] = matrix[i];
  }
  return turned;
}

/// An array like `like` of what `valuesAt(range)` gives, rounded once.
template <typename Element, typename Values>
Extent roundedArray(const TensorInfo& like, const Values& valuesAt) {
  const auto fill = [type = like.type, valuesAt](std::int64_t first, std::span<Element> out) {
    const std::vector<float> values = valuesAt(Range{first, first + std::ssize(out)});
    convertFloats(DataType::F32, std::as_bytes(std::span(values)), type,
                  std::as_writable_bytes(out).data());
  };
  return computed<Element>(like.elements(), fill);
}

template <typename Values>
Extent arrayLike(const TensorInfo& like, const Values& valuesAt) {
  if (like.type == DataType::F64) return roundedArray<double>(like, valuesAt);
  if (like.type == DataType::F32) return roundedArray<float>(like, valuesAt);
  return roundedArray<std::uint16_t>(like, valuesAt);
}

class UpdatedWeight {
 public:
  UpdatedWeight(StoredTensor weight, LowRankUpdate update)
      : weight_(std::move(weight)), update_(std::move(update)) {}

  std::vector<float> values(Range weights) {
    {
      const std::lock_guard lock(mutex_);
      if (!isLoaded_) load();
    }
    std::vector<float> values = sums(weights);
    if (gains_.empty()) return values;
    for (std::int64_t at = weights.begin; float& value : values) value *= gains_[outputOf(at++)];
    return values;
  }

 private:
  std::int64_t outputOf(std::int64_t weight) const {
    return update_.inputsFirst ? weight % columns_ : weight / columns_;
  }

  void load() {
    const std::vector<float> a = allFloatsOf(update_.a);
    const std::vector<float> b = allFloatsOf(update_.b);
    left_ = update_.inputsFirst ? withAxesExchanged(a, rank_) : b;
    right_ = update_.inputsFirst ? withAxesExchanged(b, update_.b.info.shape[0]) : a;
    if (update_.magnitudes) {
      gains_ = allFloatsOf(*update_.magnitudes);
      std::vector<double> squares(gains_.size());
      for (std::int64_t at = 0; at < weight_.info.elements();) {
        for (const double value : sums({at, at + columns_}))
          squares[outputOf(at++)] += value * value;
      }
      for (std::size_t i = 0; i < gains_.size(); ++i) {
        gains_[i] /= static_cast<float>(std::sqrt(squares[i]));
      }
    }
    isLoaded_ = true;
  }

  /// W + scaling · left · right
  std::vector<float> sums(Range weights) const {
    std::vector<float> values = floatsOf(weight_, weights);
    std::vector<float> product;
    for (std::int64_t at = weights.begin; at < weights.end; at += std::ssize(product)) {
      const std::int64_t column = at % columns_;
      product.assign(std::min(columns_ - column, weights.end - at), 0);
      for (std::int64_t k = 0; k < rank_; ++k) {
        const float factor = left_[at / columns_ * rank_ + k];
        const float* const row = &right_[k * columns_ + column];
        for (std::size_t i = 0; i < product.size(); ++i) product[i] += factor * row[i];
      }
      for (std::size_t i = 0; i < product.size(); ++i) {
        values[at - weights.begin + i] += product[i] * static_cast<float>(update_.scaling);
      }
    }
    return values;
  }

  StoredTensor weight_;
  LowRankUpdate update_;
  std::int64_t rank_ = update_.a.info.shape[0];
  std::int64_t columns_ = weight_.info.elements() / weight_.info.shape[0];

  std::mutex mutex_;
  bool isLoaded_ = false;
  std::vector<float> left_;   ///< [rows, rank]
  std::vector<float> right_;  ///< [rank, columns]
  std::vector<float> gains_;  ///< Of each output. Empty without DoRA.
};

}  // namespace

Extent withUpdate(const StoredTensor& weight, LowRankUpdate update) {
  const auto updated = std::make_shared<UpdatedWeight>(weight, std::move(update));
  return arrayLike(weight.info, [updated](Range weights) { return updated->values(weights); });
}

Extent withAddend(const StoredTensor& vector, const StoredTensor& addend, double scaling) {
  return arrayLike(vector.info, [vector, addend, scaling](Range range) {
    std::vector<float> values = floatsOf(vector, range);
    const std::vector<float> added = floatsOf(addend, range);
    for (std::size_t i = 0; i < values.size(); ++i) {
      values[i] += added[i] * static_cast<float>(scaling);
    }
    return values;
  });
}

}  // namespace quantscope
