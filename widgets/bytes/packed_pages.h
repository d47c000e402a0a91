#pragma once

#include <QObject>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <utility>

#include "engine/analysis/results.h"

namespace quantscope {

/// The pages of one quantized tensor that views have looked at. Looking at a missing page asks for
/// it, but for only one of a plane at a time, so fast scrolling builds no queue.
class PackedPages : public QObject {
  Q_OBJECT

 public:
  struct Weight {
    float original = 0;
    Reading reading;
  };

  /// Null for nothing to show.
  void setResult(ResultPointer result, std::shared_ptr<const Layout> layout);
  const ResultPointer& result() const { return result_; }

  /// Null without a result.
  const Layout* layout() const { return layout_.get(); }

  /// Nothing until the page has arrived.
  std::optional<std::uint8_t> byteAt(int plane, std::int64_t offset);
  std::optional<Weight> weightAt(std::int64_t weight);

  void add(BytePage page);
  void add(WeightPage page);

  /// Ends all asking until the next result.
  void fail(const QString& message);
  const QString& failure() const { return failure_; }

 signals:
  /// Answers to earlier requests must not be added after this.
  void resultChanged();
  void bytesWanted(int plane, quantscope::Range bytes);
  void weightsWanted(quantscope::Range weights);

  /// For bytes that are wanted in one piece, and not kept.
  void runWanted(int plane, quantscope::Range bytes);
  void runArrived(const quantscope::BytePage& page);
  void arrived();
  void failed();

 private:
  ResultPointer result_;
  std::shared_ptr<const Layout> layout_;
  std::map<std::pair<int, std::int64_t>, std::vector<std::byte>> bytes_;  ///< By plane and start.
  std::map<std::int64_t, WeightPage> weights_;                            ///< By start.
  std::set<int> awaitedPlanes_;
  bool awaitingWeights_ = false;
  QString failure_;
};

}  // namespace quantscope
