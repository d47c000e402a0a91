#include "widgets/inspector/distribution_panel.h"

#include <algorithm>
#include <cmath>

#include "widgets/common/cards.h"
#include "widgets/common/segmented_control.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"
#include "widgets/plots/histogram_plot.h"

namespace quantscope {
namespace {

using Axis = HistogramPlot::Axis;

/// A linear plot could not show the rare tails, so it spends its width on the rest.
double shownReach(const Histogram& histogram, bool withTails) {
  return withTails ? reachOf(histogram) : bulkReachOf(histogram);
}

/// Each expert's relative error in percent. An expert that no token reached has none.
Bars expertBars(std::span<const ExpertErrors> experts, bool byOutput) {
  if (experts.empty()) return {};
  Bars bars{.edges = {-0.5}, .total = 1e4};
  for (const ExpertErrors& expert : experts) {
    const ErrorSums sums = byOutput ? expert.output.value_or(ErrorSums()) : expert.weighted;
    bars.edges.push_back(bars.edges.back() + 1);
    bars.percents.push_back(100 * sums.relative().value_or(0));
  }
  return bars;
}

/// Signed codes run from the most negative, so that the bell of the weights is not cut in two.
Bars codeBars(std::vector<std::int64_t> use, bool isSigned) {
  if (!isSigned) return indexedBars(use);
  const auto half = std::ssize(use) / 2;
  std::ranges::rotate(use, use.begin() + half);
  Bars bars = indexedBars(use);
  for (double& edge : bars.edges) edge -= static_cast<double>(half);
  return bars;
}

}  // namespace

DistributionPanel::DistributionPanel()
    : heights_(new SegmentedControl("heights", {"Linear", "Log"})),
      errors_(new HistogramPlot(
          "errorPlot",
          {"Error", "Original minus decoded weight. The lines mark percentiles of its magnitude.",
           "w − ŵ", "% of weights", Axis::Linear, okabe_ito::kPurple})),
      weights_(
          new HistogramPlot("weightPlot", {"Weights", "The original weights, without NaN and Inf.",
                                           "w", "% of weights", Axis::Linear, okabe_ito::kGreen})),
      codes_(new HistogramPlot(
          "codePlot",
          {"Codes",
           "How often each code is stored. Rare codes waste bits. A lattice's code is the "
           "grid row of four or eight weights. A trellis's steps are hashed, so they are all about "
           "equally common.",
           "Code", "% of weights", Axis::Indexed, okabe_ito::kSky})),
      scales_(new HistogramPlot(
          "scalePlot",
          {"Scales",
           "Magnitudes of the stored scales. A block of equal weights has a scale of zero. A "
           "saturated scale is held at its type's largest value, which clips weights, or lies "
           "below its smallest.",
           "|scale|", "% of scales", Axis::Logarithmic, okabe_ito::kOrange})),
      experts_(new HistogramPlot(
          "expertPlot",
          {"Experts",
           "Each expert's output error or, without sample inputs, its importance-weighted error. "
           "An expert that no token reached has no bar.",
           "Expert", "% error", Axis::Indexed, okabe_ito::kVermilion})) {
  heights_->setAccessibleName("Heights of the error and weight histograms");
  heights_->setToolTip("Logarithmic heights show the rare tails, out to the largest value.");
  errors_->addControl(heights_);
  connect(heights_, &SegmentedControl::chosen, this, &DistributionPanel::refresh);

  setLayout(inRow({{errors_, 12}, {weights_, 10}, {codes_, 8}, {scales_, 11}, {experts_, 11}}, 12));
  for (HistogramPlot* plot : {errors_, weights_, codes_, scales_, experts_}) {
    plot->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Ignored);
  }
  setMinimumHeight(8 * fontMetrics().height());
}

void DistributionPanel::setSubject(const Subject& subject, const Subject& pinned) {
  pinned_ = pinned.measured ? std::optional(pinned.measured->statistics) : std::nullopt;
  pinnedName_ = pinned.scheme.isEmpty() ? kPinnedName : "A " + pinned.scheme;
  currentName_ = subject.scheme.isEmpty() ? kCurrentName : "B " + subject.scheme;
  statistics_ = subject.measured ? std::optional(subject.measured->statistics) : std::nullopt;
  values_ = subject.weights ? *subject.weights : Histogram();
  whyEmpty_ = subject.whyEmpty;
  codeName_ = subject.codeName;
  sampled_ = subject.sampled;
  signed_ = subject.signedCodes;
  pinnedSigned_ = pinned.signedCodes;
  for (HistogramPlot* plot : {errors_, codes_, scales_, experts_}) plot->setStale(subject.stale);
  showExperts(subject, pinned);
  refresh();
}

void DistributionPanel::setPicked(const std::optional<PackedPages::Weight>& weight) {
  if (!weight) {
    for (HistogramPlot* plot : {errors_, weights_, codes_, scales_}) plot->setPicked({});
    return;
  }
  errors_->setPicked(weight->original - weight->reading.decoded);
  weights_->setPicked(weight->original);
  const std::int64_t code = weight->reading.code;
  const auto codes = signed_ && statistics_ ? std::ssize(statistics_->codeUse) : 0;
  codes_->setPicked(2 * code >= codes ? code - codes : code);
  scales_->setPicked(std::abs(weight->reading.scale));
}

void DistributionPanel::refresh() {
  const bool logarithmic = heights_->current() == 1;
  showWeights(logarithmic);
  if (statistics_) {
    showErrors(logarithmic);
    showCodes();
    showScales();
    return;
  }
  for (HistogramPlot* plot : {errors_, codes_, scales_}) {
    plot->setBars({}, plot == errors_ ? whyEmpty_ : "–");
    plot->setPinnedBars({});
    plot->setNote({});
  }
}

void DistributionPanel::showErrors(bool logarithmic) {
  std::vector<HistogramPlot::Marker> markers;
  for (const auto& [fraction, label] : {std::pair(0.5, "p50"), {0.99, "p99"}, {0.999, "p99.9"}}) {
    const double error = statistics_->errorPercentile(fraction);
    markers.push_back({error, label});
    markers.push_back({-error, {}});
  }
  errors_->setLogarithmicHeights(logarithmic);
  const double own = shownReach(statistics_->errors, logarithmic);
  const double reach =
      pinned_ && own > 0 ? std::max(own, shownReach(pinned_->errors, logarithmic)) : own;
  errors_->setPinnedBars(pinned_ ? linearBars(pinned_->errors, reach) : Bars(), pinnedName_,
                         currentName_);
  errors_->setBars(
      linearBars(statistics_->errors, reach),
      statistics_->maxError == 0 ? "Every weight decodes exactly." : "All errors are below 1e-39.",
      std::move(markers));
}

void DistributionPanel::showWeights(bool logarithmic) {
  const bool any = values_.total() > 0;
  weights_->setLogarithmicHeights(logarithmic);
  weights_->setBars(linearBars(values_, shownReach(values_, logarithmic)),
                    any ? "All weights are zero, or below 1e-39." : "–");
  weights_->setNote(any ? countText(values_.total()) : QString());
}

bool DistributionPanel::isCast() const {
  return statistics_->codeUse.empty() && statistics_->scales.total() == 0;
}

void DistributionPanel::showCodes() {
  const std::vector<std::int64_t>& use = statistics_->codeUse;
  const auto unused = std::count(use.begin(), use.end(), 0);
  codes_->setPinnedBars(pinned_ ? codeBars(pinned_->codeUse, pinnedSigned_) : Bars(), pinnedName_,
                        currentName_);
  QString whyNone = isCast() ? "A cast stores values, not codes." : "No common set of codes.";
  if (sampled_) whyNone = "An estimate counts none. A trellis uses all about equally.";
  codes_->setBars(codeBars(use, signed_), whyNone);
  codes_->setNote(use.empty()
                      ? QString()
                      : countText(std::ssize(use) - unused) + " of " + countText(std::ssize(use)) +
                            ' ' + (codeName_.isEmpty() ? "used" : codeName_));
}

void DistributionPanel::showScales() {
  const bool any = statistics_->scales.total() > 0;
  Bars bars = logarithmicBars(statistics_->scales);
  Bars pinnedBars;
  if (pinned_ && !bars.edges.empty()) {
    // Heights compare only between the same edges.
    Histogram both = statistics_->scales;
    both.merge(pinned_->scales);
    bars = barsBetween(statistics_->scales, logarithmicBars(both).edges);
    pinnedBars = barsBetween(pinned_->scales, bars.edges);
  }
  scales_->setPinnedBars(std::move(pinnedBars), pinnedName_, currentName_);
  scales_->setBars(std::move(bars),
                   any ? "All scales are zero, or below 1e-39." : "This scheme stores no scales.");

  const std::int64_t high = statistics_->scalesSaturatedHigh;
  const std::int64_t low = statistics_->scalesSaturatedLow;
  QStringList findings;
  if (high > 0)
    findings << (isCast() ? countText(high, "weight") + " clipped"
                          : countText(high) + " saturated high");
  if (low > 0) findings << countText(low) + " saturated low";
  if (statistics_->zeroScales > 0) findings << countText(statistics_->zeroScales) + " zero";
  const bool remarkable = !findings.isEmpty();
  if (any && !remarkable) findings << "none zero or saturated";
  scales_->setNote(findings.join(", "), remarkable);
}

void DistributionPanel::showExperts(const Subject& subject, const Subject& pinned) {
  experts_->setVisible(!subject.experts.empty());
  if (subject.experts.empty()) return;
  const bool byOutput = subject.measured->output.has_value();
  Bars bars = expertBars(subject.experts, byOutput);
  const auto worst = std::ranges::max_element(bars.percents) - bars.percents.begin();
  experts_->setNote(
      QString("%1 error, most in %2").arg(byOutput ? "output" : "weighted").arg(worst));
  experts_->setPinnedBars(expertBars(pinned.experts, byOutput), pinnedName_, currentName_);
  experts_->setBars(std::move(bars), {});
}

}  // namespace quantscope
