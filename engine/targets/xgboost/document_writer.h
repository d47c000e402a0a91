#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "engine/platform/output_file.h"
#include "engine/readers/xgboost/xgboost_document.h"

namespace quantscope {

/// Writes an XGBoost model as JSON or UBJSON, with other numbers at some places. The size does not
/// depend on those numbers.
class DocumentWriter : public XgboostEvents {
 public:
  /// `places` is as xgboostWeightPlaces gives it, or empty to replace nothing. It and `weights`,
  /// which are finite, must outlive the writer.
  DocumentWriter(bool binary, const std::vector<bool>& places, std::span<const float> weights,
                 ByteSink sink);

  void open(bool isObject) override;
  void close(bool isObject) override;
  void key(const std::string& name) override;
  void text(const std::string& value) override;
  void integer(std::int64_t value) override;
  void real(float value) override;
  void boolean(bool value) override;
  void null() override;

  /// Hands the rest to the sink.
  void flush();

 private:
  void beginValue();
  bool beginUnlessReplaced();
  void putString(const std::string& value);
  void putBigEndian(char marker, std::uint64_t bits, int bytes);

  bool binary_;
  const std::vector<bool>& places_;
  std::span<const float> weights_;  ///< Those still to come.
  ByteSink sink_;
  std::size_t place_ = 0;
  bool needsComma_ = false;
  std::string pending_;
};

}  // namespace quantscope
