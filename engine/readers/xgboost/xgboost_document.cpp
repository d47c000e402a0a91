#include "engine/readers/xgboost/xgboost_document.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <istream>
#include <limits>
#include <nlohmann/json.hpp>
#include <utility>

#include "engine/errors.h"
#include "engine/io/byte_reader.h"
#include "engine/io/limits.h"

namespace quantscope {
namespace {

/// With `float` as its type of number, the parser rounds a decimal once, as XGBoost does.
using FloatJson = nlohmann::basic_json<std::map, std::vector, std::string, bool, std::int64_t,
                                       std::uint64_t, float>;
using Floats = std::numeric_limits<float>;

/// XGBoost writes numbers that JSON lacks. They pass through the parser as strings after a NUL.
constexpr std::array<std::pair<std::string_view, float>, 3> kWords{
    {{"NaN", Floats::quiet_NaN()},
     {"Infinity", Floats::infinity()},
     {"-Infinity", -Floats::infinity()}}};

class FileBuffer : public std::streambuf {
 public:
  FileBuffer(const std::shared_ptr<const InputFile>& file, bool isText)
      : reader_(file), isText_(isText) {}

  /// Whether the parser asked for more than there is.
  bool exhausted() const { return exhausted_; }

 protected:
  int_type underflow() override {
    const std::int64_t count = std::min(kPieceBytes, reader_.remaining());
    exhausted_ = count == 0;
    if (exhausted_) return traits_type::eof();
    if (isText_) {
      translate(count);
    } else {
      piece_ = reader_.take(count);
    }
    setg(piece_.data(), piece_.data(), piece_.data() + piece_.size());
    return traits_type::to_int_type(piece_.front());
  }

 private:
  static constexpr std::int64_t kPieceBytes = 65'536;

  void translate(std::int64_t count) {
    const std::string_view text = reader_.peek(count + 16);  // A word may reach beyond the piece.
    piece_.clear();
    std::size_t at = 0;
    while (std::cmp_less(at, count)) {
      const char c = text[at];
      if (!inString_ && (c == 'N' || c == 'I' || c == '-')) {
        const auto* const word = std::ranges::find_if(
            kWords, [&](const auto& pair) { return text.substr(at).starts_with(pair.first); });
        if (word != kWords.end()) {
          piece_ += fmt::format(R"("\u0000{}")", word->first);
          at += word->first.size();
          continue;
        }
      }
      if (c == '"' && !escaped_) inString_ = !inString_;
      escaped_ = c == '\\' && !escaped_;
      piece_ += text[at++];
    }
    reader_.skip(static_cast<std::int64_t>(at));
  }

  ByteReader reader_;
  bool isText_;
  std::string piece_;
  bool inString_ = false;
  bool escaped_ = false;
  bool exhausted_ = false;
};

class SaxAdapter : public nlohmann::json_sax<FloatJson> {
 public:
  SaxAdapter(const InputFile& file, XgboostEvents& events)
      : file_(file), events_(events), valuesLeft_(file.size()) {}

  std::size_t errorPosition = 0;

  bool null() override {
    events_.null();
    return count();
  }
  bool boolean(bool value) override {
    events_.boolean(value);
    return count();
  }
  bool number_integer(std::int64_t value) override {
    events_.integer(value);
    return count();
  }
  bool number_unsigned(std::uint64_t value) override {
    return value <= INT64_MAX ? number_integer(static_cast<std::int64_t>(value))
                              : number_float(static_cast<float>(value), {});
  }
  bool number_float(float value, const std::string& /*text*/) override {
    events_.real(value);
    return count();
  }
  bool binary(binary_t& /*value*/) override { return false; }

  bool string(std::string& value) override {
    for (const auto& [word, number] : kWords) {
      if (value.starts_with('\0') && value.substr(1) == word) return number_float(number, {});
    }
    events_.text(value);
    return true;
  }

  bool key(std::string& value) override {
    events_.key(value);
    return true;
  }

  bool start_object(std::size_t /*size*/) override { return open(true); }
  bool start_array(std::size_t /*size*/) override { return open(false); }
  bool end_object() override { return close(true); }
  bool end_array() override { return close(false); }

  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const FloatJson::exception& /*error*/) override {
    errorPosition = position;
    return false;
  }

 private:
  /// UBJSON can claim any number of nulls in a few bytes.
  bool count() {
    if (--valuesLeft_ >= 0) return true;
    throw FileError(file_.path(), "is damaged: it claims more values than it has bytes");
  }

  bool open(bool isObject) {
    if (depth_++ == limits::kNesting) {
      throw FileError(file_.path(), fmt::format("is nested more than {} deep", limits::kNesting));
    }
    events_.open(isObject);
    return true;
  }

  bool close(bool isObject) {
    --depth_;
    events_.close(isObject);
    return true;
  }

  const InputFile& file_;
  XgboostEvents& events_;
  std::int64_t valuesLeft_;
  int depth_ = 0;
};

}  // namespace

bool isUbjson(std::string_view head) {
  return head.size() > 1 && head[0] == '{' && std::string_view("LlIiU").find(head[1]) < 5;
}

void parseXgboost(const std::shared_ptr<const InputFile>& file, XgboostEvents& events) {
  const bool binary = isUbjson(file->peek(0, 2));
  FileBuffer buffer(file, !binary);
  std::istream stream(&buffer);
  SaxAdapter adapter(*file, events);
  if (FloatJson::sax_parse(
          stream, &adapter,
          binary ? FloatJson::input_format_t::ubjson : FloatJson::input_format_t::json)) {
    return;
  }
  const std::string problem = buffer.exhausted()
                                  ? "is truncated: the XGBoost model breaks off"
                                  : fmt::format("is damaged: it is not valid {} near byte {}",
                                                binary ? "UBJSON" : "JSON", adapter.errorPosition);
  throw FileError(file->path(), problem + "; download or copy it again");
}

}  // namespace quantscope
