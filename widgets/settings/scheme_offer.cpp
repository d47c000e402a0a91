#include "widgets/settings/scheme_offer.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <set>
#include <tuple>

#include "engine/targets/target.h"

namespace quantscope {
namespace {

/// One bit for each option in which two schemes differ.
unsigned differences(const Scheme& left, const Scheme& right) {
  return (left.flags ^ right.flags) << 3U | (left.grouping != right.grouping ? 4U : 0U) |
         (left.blockSize != right.blockSize ? 2U : 0U) | (left.scale != right.scale ? 1U : 0U);
}

/// Each of `forms`, with each of `values` in turn.
template <typename Values, typename Set>
void vary(std::vector<Scheme>& forms, const Values& values, Set set) {
  if (std::empty(values)) return;
  std::vector<Scheme> varied;
  for (const Scheme& form : forms) {
    for (const auto& value : values) set(varied.emplace_back(form), value);
  }
  forms = std::move(varied);
}

}  // namespace

SchemeOffer::SchemeOffer(std::span<const SchemeType> table, const Target* target)
    : target_(target) {
  for (const SchemeType& type : table) {
    if (holds(defaultScheme(type)) || !formsOf(type).empty()) rows_.push_back(&type);
  }
}

std::vector<std::string_view> SchemeOffer::families() const {
  std::vector<std::string_view> families;
  for (const SchemeType* type : rows_) {
    if (std::ranges::count(families, type->family) == 0) families.push_back(type->family);
  }
  return families;
}

std::vector<int> SchemeOffer::widthsOf(std::string_view family) const {
  std::set<int> widths;
  for (const SchemeType* type : rows_) {
    if (type->family == family) widths.insert(type->bits);
  }
  return {widths.begin(), widths.end()};
}

std::vector<const SchemeType*> SchemeOffer::rowsOf(std::string_view family, int bits) const {
  std::vector<const SchemeType*> rows = rows_;
  std::erase_if(rows, [&](auto* type) { return type->family != family || type->bits != bits; });
  return rows;
}

const SchemeType& SchemeOffer::rowLike(const SchemeType& current, std::string_view family,
                                       int bits) const {
  const int width =
      std::ranges::min(widthsOf(family), {}, [bits](int other) { return std::abs(other - bits); });
  return *std::ranges::max(rowsOf(family, width), {}, [&](const SchemeType* type) {
    if (family != current.family) return 0;
    int same = 0;
    for (std::size_t at = 0; at < std::min(current.name.size(), type->name.size()); ++at) {
      same += current.name[at] == type->name[at] ? 1 : 0;
    }
    return same;
  });
}

std::vector<Scheme> SchemeOffer::formsOf(const SchemeType& type) const {
  std::vector<Scheme> forms;
  for (const Grouping grouping : type.groupings) {
    std::set<int> sizes{grouping == Grouping::Block ? type.block.preferred : 0};
    for (std::int64_t size = 1; grouping == Grouping::Block && size <= type.block.largest;
         size *= 2) {
      if (type.block.accepts(static_cast<int>(size))) sizes.insert(static_cast<int>(size));
    }
    for (const int size : sizes) {
      Scheme& form = forms.emplace_back(defaultScheme(type));
      form.grouping = grouping;
      form.blockSize = size;
    }
  }
  vary(forms, type.scales, [](Scheme& form, ScaleType scale) { form.scale = scale; });
  for (const Flag flag : type.flags) {
    vary(forms, std::array{false, true}, [flag](Scheme& form, bool on) { form.set(flag, on); });
  }
  std::erase_if(forms,
                [&](const Scheme& form) { return nearestScheme(form) != form || !holds(form); });
  return forms;
}

std::string SchemeOffer::refusal(const Scheme& scheme) const {
  try {
    if (target_) requireAccepted(*target_, {.defaultScheme = scheme});
    return {};
  } catch (const SchemeError& error) {
    return error.what();
  }
}

Scheme SchemeOffer::settle(const Scheme& wanted, const Scheme& before) const {
  Scheme possible = nearestScheme(wanted);
  if (holds(possible)) return possible;
  const std::vector<Scheme> forms = formsOf(*wanted.type);
  if (forms.empty()) return nearestAccepted(*target_, possible);
  const unsigned asked = wanted.type == before.type ? differences(wanted, before) : 0;
  return std::ranges::min(forms, {}, [&](const Scheme& form) {
    const unsigned missed = differences(form, possible);
    return std::tuple(std::popcount(missed & asked), std::popcount(missed),
                      std::abs(std::log2((form.blockSize + 1.0) / (possible.blockSize + 1.0))));
  });
}

bool SchemeOffer::holds(const Scheme& scheme) const {
  return !target_ || target_->refusal(scheme).empty();
}

Scheme carriedOver(const Scheme& from, const SchemeType& type) {
  const Scheme plain = defaultScheme(*from.type);
  Scheme wanted = defaultScheme(type);
  if (from.grouping != plain.grouping || from.blockSize != plain.blockSize) {
    wanted.grouping = from.grouping;
    wanted.blockSize = from.blockSize > 0 ? from.blockSize : type.block.preferred;
  }
  if (from.scale != plain.scale) wanted.scale = from.scale;
  if (from.flags != plain.flags) wanted.flags = from.flags;
  return wanted;
}

}  // namespace quantscope
