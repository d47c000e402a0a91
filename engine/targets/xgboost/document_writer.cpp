#include "engine/targets/xgboost/document_writer.h"

#include <fmt/core.h>

#include <bit>
#include <cmath>
#include <stdexcept>
#include <string>
#include <utility>

#include "engine/io/json_file.h"
#include "engine/readers/xgboost/xgboost_document.h"

namespace quantscope {
namespace {

class DocumentWriter : public XgboostEvents {
 public:
  DocumentWriter(bool binary, const std::vector<bool>& places, std::span<const float> weights,
                 ByteSink sink)
      : binary_(binary), places_(places), weights_(weights), sink_(std::move(sink)) {}

  void open(bool isObject) override {
    beginValue();
    pending_ += isObject ? '{' : '[';
    needsComma_ = false;
  }

  void close(bool isObject) override {
    pending_ += isObject ? '}' : ']';
    needsComma_ = true;
  }

  void key(const std::string& name) override {
    beginValue();
    putString(name);
    if (!binary_) pending_ += ':';
    needsComma_ = false;
  }

  void text(const std::string& value) override {
    beginValue();
    if (binary_) pending_ += 'S';
    putString(value);
  }

  void integer(std::int64_t value) override {
    if (!beginUnlessReplaced()) return;
    const auto bits = static_cast<std::uint64_t>(value);
    if (!binary_) {
      pending_ += std::to_string(value);
    } else if (std::in_range<std::int8_t>(value)) {
      putBigEndian('i', bits, 1);
    } else if (std::in_range<std::int16_t>(value)) {
      putBigEndian('I', bits, 2);
    } else if (std::in_range<std::int32_t>(value)) {
      putBigEndian('l', bits, 4);
    } else {
      putBigEndian('L', bits, 8);
    }
  }

  void real(float value) override {
    if (!beginUnlessReplaced()) return;
    if (binary_) {
      putBigEndian('d', std::bit_cast<std::uint32_t>(value), 4);
    } else if (std::isfinite(value)) {
      // XGBoost refuses a whole number where it expects a float.
      const std::string digits = fmt::format("{}", value);
      pending_ += digits.find_first_of(".e") == digits.npos ? digits + "E0" : digits;
    } else {
      pending_ += std::isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity";
    }
  }

  void boolean(bool value) override {
    if (!beginUnlessReplaced()) return;
    pending_ += value ? (binary_ ? "T" : "true") : (binary_ ? "F" : "false");
  }

  void null() override {
    if (beginUnlessReplaced()) pending_ += binary_ ? "Z" : "null";
  }

  void flush() {
    sink_(std::as_bytes(std::span(pending_)));
    pending_.clear();
  }

 private:
  void beginValue() {
    constexpr std::size_t kPieceBytes = 1 << 18;
    if (pending_.size() >= kPieceBytes) flush();
    if (std::exchange(needsComma_, true) && !binary_) pending_ += ',';
  }

  bool beginUnlessReplaced() {
    beginValue();
    if (places_.empty() || !places_.at(place_++)) return true;
    if (weights_.empty()) throw std::logic_error("the model has more leaves than values");
    if (binary_) {
      putBigEndian('d', std::bit_cast<std::uint32_t>(weights_.front()), 4);
    } else {
      // Nine digits tell any float, and a space stands for a plus sign.
      pending_ += fmt::format("{: .8E}", weights_.front());
    }
    weights_ = weights_.subspan(1);
    return false;
  }

  void putBigEndian(char marker, std::uint64_t bits, int bytes) {
    pending_ += marker;
    while (bytes-- > 0) pending_ += static_cast<char>(bits >> (8 * bytes));
  }

  void putString(const std::string& value) {
    if (binary_) {
      putBigEndian('L', value.size(), 8);  // XGBoost reads no narrower length.
      pending_ += value;
      return;
    }
    // Byte by byte, since the library would replace text that is not UTF-8, which XGBoost keeps.
    pending_ += '"';
    for (const char c : value) {
      if (c == '"' || c == '\\' || static_cast<unsigned char>(c) < ' ') {
        const std::string quoted = jsonTextOf(std::string_view(&c, 1));
        pending_.append(quoted, 1, quoted.size() - 2);
      } else {
        pending_ += c;
      }
    }
    pending_ += '"';
  }

  bool binary_;
  const std::vector<bool>& places_;
  std::span<const float> weights_;  ///< Those still to come.
  ByteSink sink_;
  std::size_t place_ = 0;
  bool needsComma_ = false;
  std::string pending_;
};

}  // namespace

void transcribeXgboost(const std::shared_ptr<const InputFile>& file, bool binary,
                       const std::vector<bool>& places, std::span<const float> weights, Task& task,
                       const ByteSink& sink) {
  DocumentWriter writer(binary, places, weights, [&](std::span<const std::byte> piece) {
    task.advance(0);
    sink(piece);
  });
  parseXgboost(file, writer);
  writer.flush();
}

}  // namespace quantscope
