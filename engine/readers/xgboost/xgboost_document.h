#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "engine/io/input_file.h"

namespace quantscope {

/// Receives an XGBoost model's JSON or UBJSON piece by piece.
class XgboostEvents {
 public:
  virtual ~XgboostEvents() = default;

  virtual void open(bool isObject) = 0;
  virtual void close(bool isObject) = 0;
  virtual void key(const std::string& name) = 0;
  virtual void text(const std::string& value) = 0;
  virtual void integer(std::int64_t value) = 0;
  virtual void real(float value) = 0;  ///< It may be NaN or infinite.
  virtual void boolean(bool value) = 0;
  virtual void null() = 0;
};

bool isUbjson(std::string_view head);

/// In bounded memory and depth. Throws FileError, or what `events` does.
void parseXgboost(const std::shared_ptr<const InputFile>& file, XgboostEvents& events);

}  // namespace quantscope
