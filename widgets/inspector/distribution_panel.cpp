#include "widgets/inspector/distribution_panel.h"

#include <QBoxLayout>
#include <algorithm>

#include "widgets/common/segmented_control.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"
#include "widgets/plots/histogram_plot.h"

namespace quantscope {
namespace {

using Axis = HistogramPlot::Axis;

/// A linear plot could not show the rare tails, so it spends its width on the rest.
Bars centredBars(const Histogram& histogram, bool withTails) {
  const double whole = reachOf(histogram);
  const double body = 1.15 * histogram.magnitudes().quantile(kPercentiles.back().fraction);
  return linearBars(histogram, withTails || body <= 0 ? whole : std::min(body, whole));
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
          "codePlot", {"Codes", "How often each code is stored. Rare codes waste bits.", "Code",
                       "% of weights", Axis::Indexed, okabe_ito::kSky})),
      scales_(new HistogramPlot(
          "scalePlot",
          {"Scales",
           "Magnitudes of the stored scales. A block of equal weights has a scale of zero. A "
           "saturated scale is held at its type's largest value, which clips weights, or lies "
           "below its "
           "smallest.",
           "|scale|", "% of scales", Axis::Logarithmic, okabe_ito::kOrange})) {
  heights_->setAccessibleName("Heights of the error and weight histograms");
  heights_->setToolTip("Logarithmic heights show the rare tails, out to the largest value.");
  errors_->addControl(heights_);
  connect(heights_, &SegmentedControl::chosen, this, &DistributionPanel::refresh);

  auto* row = new QHBoxLayout(this);
  row->setContentsMargins(0, 0, 0, 0);
  row->setSpacing(12);
  for (const auto& [plot, share] :
       {std::pair(errors_, 12), {weights_, 10}, {codes_, 8}, {scales_, 11}}) {
    plot->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Ignored);
    row->addWidget(plot, share);
  }
  setMinimumHeight(8 * fontMetrics().height());
}

void DistributionPanel::setSubject(const Subject& subject) {
  statistics_ = subject.statistics ? std::optional(*subject.statistics) : std::nullopt;
  values_ = subject.weights ? *subject.weights : Histogram();
  whyEmpty_ = subject.whyEmpty;
  for (HistogramPlot* plot : {errors_, codes_, scales_}) plot->setStale(subject.stale);
  refresh();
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
    plot->setNote({});
  }
}

void DistributionPanel::showErrors(bool logarithmic) {
  std::vector<HistogramPlot::Marker> markers;
  for (const Percentile& percentile : kPercentiles) {
    const double error = statistics_->errorPercentile(percentile.fraction);
    markers.push_back({error, percentile.label});
    markers.push_back({-error, {}});
  }
  errors_->setLogarithmicHeights(logarithmic);
  errors_->setBars(
      centredBars(statistics_->errors, logarithmic),
      statistics_->maxError == 0 ? "Every weight decodes exactly." : "All errors are below 1e-39.",
      std::move(markers));
}

void DistributionPanel::showWeights(bool logarithmic) {
  const bool any = values_.total() > 0;
  weights_->setLogarithmicHeights(logarithmic);
  weights_->setBars(centredBars(values_, logarithmic),
                    any ? "All weights are zero, or below 1e-39." : "–");
  weights_->setNote(any ? countText(values_.total()) : QString());
}

bool DistributionPanel::isCast() const {
  return statistics_->codeUse.empty() && statistics_->scales.total() == 0;
}

void DistributionPanel::showCodes() {
  const std::vector<std::int64_t>& use = statistics_->codeUse;
  const auto unused = std::count(use.begin(), use.end(), 0);
  codes_->setBars(indexedBars(use),
                  isCast() ? "A cast stores values, not codes." : "No common set of codes.");
  codes_->setNote(use.empty() ? QString()
                              : countText(std::ssize(use) - unused) + " of " +
                                    countText(std::ssize(use)) + " used");
}

void DistributionPanel::showScales() {
  const bool any = statistics_->scales.total() > 0;
  scales_->setBars(logarithmicBars(statistics_->scales),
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

}  // namespace quantscope
