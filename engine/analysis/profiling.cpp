// How an Analysis learns what holds for a tensor under any scheme.

#include <algorithm>
#include <utility>

#include "engine/analysis/analysis.h"
#include "engine/analysis/assignment.h"
#include "engine/model/load_weights.h"

namespace quantscope {

bool Analysis::needsProfile(const Item& item) const {
  return isFloating(infoOf(item).type) && !facts_[item.tensor].profile;
}

void Analysis::profile(const Group& group, Slices next) {
  std::vector<WeightRange> slices;
  std::vector<std::size_t> owners;
  for (std::size_t i = 0; i < group.size(); ++i) {
    const std::int64_t count = infoOf(*group[i]).elements();
    const std::int64_t step = device_->store.weightsPerRead(infoOf(*group[i]));
    for (std::int64_t first = 0; first < count; first += step) {
      slices.push_back({group[i]->tensor, {first, std::min(count, first + step)}});
      owners.push_back(i);
    }
  }

  std::vector<Profile> profiles(group.size());
  std::vector<ContentKey> keys(group.size());
  std::vector<std::byte> copy;
  inBatches(Pass::Profile, slices, next, [&](std::size_t slice, std::span<const Weights> weights) {
    for (std::size_t i = 0; i < weights.size(); ++i) {
      const std::size_t owner = owners[slice + i];
      if (!stores(*group[owner])) continue;
      task_.advance(0);
      Weights onHost = weights[i];
      if (device_->backend->hasOwnMemory()) {
        copy.resize(onHost.count * bytesOf(onHost.type));
        device_->backend->copy(copy.data(), std::exchange(onHost.data, copy.data()),
                               std::ssize(copy));
      }
      keys[owner] = device_->threads.execute([&] { return keyOfWeights(keys[owner], onHost); });
    }
    for (Profile& part : device_->backend->profile(weights)) {
      addChunk(profiles[owners[slice++]], std::move(part));
    }
  });
  for (std::size_t i = 0; i < group.size(); ++i) {
    const std::size_t tensor = group[i]->tensor;
    if (stores(*group[i])) facts_[tensor].key = keys[i];
    if (facts_[tensor].profile) continue;
    facts_[tensor].outsideFloatRange = liesOutsideFloatRange(model_, tensor, profiles[i], task_);
    facts_[tensor].profile = std::make_shared<const Profile>(std::move(profiles[i]));
  }
}

/// Profiles all that a runtime fuses with the item, and keeps it if values rule out any of them.
void Analysis::settleWithFused(Item& item) {
  for (const std::size_t tensor : model_.catalogue().fusedSets[*infoOf(item).fusedSet]) {
    if (Item other{tensor}; needsProfile(other)) profile({&other}, {});
    const TensorFacts& facts = facts_[tensor];
    if (!facts.profile || (facts.profile->nonFinite == 0 && !facts.outsideFloatRange)) continue;
    const Assignment& planned = *item.assignment;
    return keep(
        item, {.assignment = asFallback(
                   keptAssignment(infoOf(item), {}), planned.fallbackFrom.value_or(*planned.scheme),
                   "the runtime fuses it with " + model_.tensors()[tensor].name +
                       ", which is kept for its values")});
  }
}

/// A runtime that fuses tensors keeps one tensor scale for them, which must cover them all.
Profile Analysis::profileWithFused(const Item& item) {
  Profile joint = *facts_[item.tensor].profile;
  for (const std::size_t tensor : model_.catalogue().fusedSets[*infoOf(item).fusedSet]) {
    if (const auto& theirs = facts_[tensor].profile) {
      joint.minimum = std::min(joint.minimum, theirs->minimum);
      joint.maximum = std::max(joint.maximum, theirs->maximum);
    }
  }
  return joint;
}

}  // namespace quantscope
