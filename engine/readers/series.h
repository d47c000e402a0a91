#pragma once

#include <optional>
#include <string>

namespace quantscope {

/// The files `PREFIX-00001-of-0000N.EXTENSION` and so on.
struct Series {
  std::string prefix;
  std::string extension;
  int count = 0;

  /// `number` counts from 1.
  std::string member(int number) const;
};

/// The series that a file of this name belongs to, if any.
std::optional<Series> seriesOf(const std::string& name);

}  // namespace quantscope
