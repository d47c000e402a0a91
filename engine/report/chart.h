#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace quantscope::html {

/// One direction of a chart.
struct Axis {
  double low = 0;
  double high = 1;
  std::string label;
  bool logarithmic = false;
  bool wholeNumbers = false;

  /// Round values within the range, about `count` of them.
  std::vector<double> ticks(int count) const;

  /// From 0 at `low` to 1 at `high`.
  double share(double value) const;
};

/// An inline SVG with axes, to which marks are added in the units of the data. It takes its colours
/// from the page's style, by class. All texts are plain.
class Chart {
 public:
  Chart(int width, int height, Axis x, Axis y);

  void addBar(double from, double to, double height, std::string_view look, std::string_view tip);

  /// `anchor` is an identifier on the page to link to, or empty.
  void addDot(double x, double y, std::string_view look, std::string_view tip,
              std::string_view anchor = {});
  void addLine(const std::vector<std::pair<double, double>>& points, std::string_view look);

  /// Just below the point.
  void addText(double x, double y, std::string_view text);

  /// Below the point and to its left, which a falling curve leaves free.
  void addTextBefore(double x, double y, std::string_view text);

  /// `description` is what a screen reader says.
  std::string svg(std::string_view description) const;

  /// What that holds, for an SVG of the caller's.
  std::string drawing() const;

 private:
  double across(double x) const;
  double down(double y) const;

  int width_;
  int height_;
  Axis x_;
  Axis y_;
  std::string marks_;
};

}  // namespace quantscope::html
