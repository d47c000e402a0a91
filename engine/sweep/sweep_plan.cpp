#include "engine/sweep/sweep_plan.h"

#include <algorithm>
#include <set>
#include <tuple>
#include <utility>

#include "engine/targets/target.h"
#include "engine/text.h"

namespace quantscope {
namespace {

using Column = std::pair<Grouping, int>;

Column columnOf(const Scheme& scheme) { return {scheme.grouping, scheme.blockSize}; }

template <typename T>
bool holds(const std::vector<T>& items, const T& item) {
  return std::ranges::find(items, item) != items.end();
}

template <typename T>
void addOnce(std::vector<T>& items, const T& item) {
  if (!holds(items, item)) items.push_back(item);
}

bool accepts(const Target* target, const Scheme& scheme) {
  return target == nullptr || target->refusal(scheme).empty();
}

/// A type with its defaults, or as the target likes it.
OptionalScheme usualScheme(const Target* target, const SchemeType& type) {
  Scheme plain = defaultScheme(type);
  if (accepts(target, plain)) return plain;
  const Scheme nearest = nearestAccepted(*target, plain);
  return nearest.type == &type ? OptionalScheme(nearest) : std::nullopt;
}

/// `usual` in a column, with the options that `current` has changed as far as they are accepted.
OptionalScheme schemeAt(const Target* target, Scheme usual, Column column,
                        const OptionalScheme& current) {
  std::tie(usual.grouping, usual.blockSize) = column;
  Scheme optioned = usual;
  if (current) {
    if (current->scale != current->type->scales.front()) optioned.scale = current->scale;
    optioned.flags |= current->flags;
    optioned.codebook = current->codebook;
  }
  for (const Scheme& scheme : {nearestScheme(optioned), nearestScheme(usual)}) {
    if (columnOf(scheme) == column && accepts(target, scheme)) return scheme;
  }
  return std::nullopt;
}

/// Types of one width share a row as long as their cells do not collide.
void addRow(std::vector<SweepGrid::Row>& rows, const SchemeType& type,
            std::vector<OptionalScheme> cells) {
  for (SweepGrid::Row& row : rows) {
    bool fits = true;
    for (std::size_t i = 0; i < cells.size(); ++i) {
      if (row.cells[i] && (cells[i] || row.cells[i]->type->bits != type.bits)) fits = false;
    }
    if (!fits) continue;
    for (std::size_t i = 0; i < cells.size(); ++i) {
      if (cells[i]) row.cells[i] = cells[i];
    }
    row.mixesTypes = true;
    return;
  }
  rows.push_back({type.name, false, std::move(cells)});
}

SweepGrid gridOf(const Target* target, const std::vector<Scheme>& members,
                 const OptionalScheme& current) {
  std::set<Column> columns{{Grouping::Row, 0}, {Grouping::Tensor, 0}, {Grouping::Tile, 0}};
  for (const int size : {16, 32, 64, 128, 256}) columns.emplace(Grouping::Block, size);
  for (const Scheme& member : members) columns.insert(columnOf(member));
  if (current) columns.insert(columnOf(*current));
  std::erase_if(columns, [&](Column column) {
    return std::ranges::none_of(members, [&](const Scheme& member) {
      return schemeAt(target, member, column, current).has_value();
    });
  });

  SweepGrid grid;
  for (const auto& [grouping, size] : columns) {
    grid.columns.push_back(size > 0 ? std::to_string(size) : std::string(toString(grouping)));
  }
  for (const Scheme& member : members) {
    std::vector<OptionalScheme> cells;
    cells.reserve(columns.size());
    for (const Column& column : columns) cells.push_back(schemeAt(target, member, column, current));
    addRow(grid.rows, *member.type, std::move(cells));
  }
  // Rows are named all by their type or all by their width.
  if (std::ranges::none_of(grid.rows, &SweepGrid::Row::mixesTypes)) return grid;
  for (SweepGrid::Row& row : grid.rows) {
    const auto cell =
        std::ranges::find_if(row.cells, [](const OptionalScheme& one) { return one.has_value(); });
    if (cell != row.cells.end()) row.title = formatCount((*cell)->type->bits, "bit");
    row.mixesTypes = true;
  }
  return grid;
}

}  // namespace

std::vector<Scheme> SweepPlan::schemes() const {
  std::vector<Scheme> all;
  for (const SweepGrid::Row& row : grid.rows) {
    for (const OptionalScheme& cell : row.cells) {
      if (cell) addOnce(all, *cell);
    }
  }
  for (const Scheme& scheme : usual) addOnce(all, scheme);
  return all;
}

SweepPlan planSweep(std::string_view targetName, const OptionalScheme& current,
                    std::string_view family) {
  const Target* target = targetNamed(targetName);
  SweepPlan plan;
  for (const SchemeType& type : schemeTable()) {
    // A cast has no blocks, and would squeeze all the rest into a corner of the plot.
    if (type.format.coding == Coding::Cast) continue;
    if (const OptionalScheme scheme = usualScheme(target, type)) {
      plan.usual.push_back(*scheme);
      addOnce(plan.families, type.family);
    }
  }
  if (plan.families.empty()) return plan;

  if (!holds(plan.families, family) && current) family = current->type->family;
  plan.family = holds(plan.families, family) ? *std::ranges::find(plan.families, family)
                                             : plan.families.front();
  std::vector<Scheme> members = plan.usual;
  std::erase_if(members, [&](const Scheme& scheme) { return scheme.type->family != plan.family; });
  const bool isOwnFamily = current && current->type->family == plan.family;
  plan.grid = gridOf(target, members, isOwnFamily ? current : std::nullopt);
  return plan;
}

}  // namespace quantscope
