#include "engine/data_type.h"

#include <array>
#include <cstddef>

namespace quantscope {
namespace {

struct Row {
  DataType type;
  std::string_view name;
  int bytes;
  bool floating;
};

constexpr std::array kRows{
    Row{DataType::F64, "float64", 8, true},          Row{DataType::F32, "float32", 4, true},
    Row{DataType::F16, "float16", 2, true},          Row{DataType::BF16, "bfloat16", 2, true},
    Row{DataType::F8E4M3, "float8_e4m3fn", 1, true}, Row{DataType::F8E5M2, "float8_e5m2", 1, true},
    Row{DataType::I64, "int64", 8, false},           Row{DataType::I32, "int32", 4, false},
    Row{DataType::I16, "int16", 2, false},           Row{DataType::I8, "int8", 1, false},
    Row{DataType::U64, "uint64", 8, false},          Row{DataType::U32, "uint32", 4, false},
    Row{DataType::U16, "uint16", 2, false},          Row{DataType::U8, "uint8", 1, false},
    Row{DataType::Bool, "bool", 1, false},           Row{DataType::Other, "other", 0, false},
};

constexpr bool rowsFollowTheEnum() {
  for (std::size_t i = 0; i < kRows.size(); ++i) {
    if (static_cast<std::size_t>(kRows[i].type) != i) return false;
  }
  return kRows.back().type == DataType::Other;
}
static_assert(rowsFollowTheEnum());

const Row& rowOf(DataType type) { return kRows[static_cast<std::size_t>(type)]; }

}  // namespace

std::string_view toString(DataType type) { return rowOf(type).name; }

std::optional<DataType> dataTypeNamed(std::string_view name) {
  for (const Row& row : kRows) {
    if (row.name == name && row.type != DataType::Other) return row.type;
  }
  return std::nullopt;
}

int bytesOf(DataType type) { return rowOf(type).bytes; }

bool isFloating(DataType type) { return rowOf(type).floating; }

}  // namespace quantscope
