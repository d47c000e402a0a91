#pragma once

#include "kernels/cuda/kv/coders.cuh"

// Reshape-and-cache in two launches: `claim` checks the slots, and one of the others writes unless
// it found fault. Loops over keys and values are unrolled, so that both loads are under way at
// once.

namespace quantscope::kv {

constexpr int kThreads = 256;

/// The split layout is written in tiles of so many consecutive slots, a band, and so many columns.
constexpr int kBandSlots = 16;
constexpr int kTileColumns = 256;

/// Each token ever written draws the next ticket, so that what earlier calls left in the tables
/// below is simply too low, and they need no clearing.
using Ticket = unsigned long long;

struct ClaimResult {
  unsigned refused;
  unsigned bands;  ///< How many are listed.
};

struct Part {
  const void* from;
  std::int64_t stride;
  void* to;
  Scale scale;
};

struct WriteJob {
  KvGeometry geometry;
  Part parts[2];  ///< In the order of KvPart.
  const std::int64_t* slots;
  std::int64_t tokens;

  Ticket firstTicket;
  Ticket* slotOwners;
  Ticket* bandOwners;  ///< Null unless bands are to be listed.
  unsigned* bands;     ///< Those that get a token, in no order.
  ClaimResult* claimed;
  unsigned* refusedOnHost;
};

static __global__ void claim(const WriteJob job) {
  const std::int64_t token = std::int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (token >= job.tokens) return;
  const std::int64_t slot = job.slots[token];
  if (slot < 0) return;
  const Ticket ticket = job.firstTicket + token;
  if (slot >= job.geometry.slotCount() ||
      atomicExch(job.slotOwners + slot, ticket) >= job.firstTicket) {
    job.claimed->refused = 1;
    *job.refusedOnHost = 1;
    return;
  }
  const auto band = static_cast<unsigned>(slot / kBandSlots);
  if (job.bandOwners != nullptr && atomicExch(job.bandOwners + band, ticket) < job.firstTicket) {
    job.bands[atomicAdd(&job.claimed->bands, 1U)] = band;
  }
}

/// A coder's 16 bytes of input, and what becomes of them.
template <typename Coder>
struct Unit {
  static constexpr int kCount = 16 / sizeof(typename Coder::In);
  using In = Vector<typename Coder::In, kCount>;
  using Out = Vector<typename Coder::Out, kCount>;

  static __device__ __forceinline__ In load(const Part& part, std::int64_t token, int unit) {
    const auto* row = static_cast<const typename Coder::In*>(part.from) + token * part.stride;
    const uint4 words = __ldg(reinterpret_cast<const uint4*>(row) + unit);
    In in;
    std::memcpy(&in, &words, sizeof in);
    return in;
  }
};

/// The flash layout, for rows of whole, aligned units. Each row of a thread block takes a token.
template <typename Coder>
__global__ void __launch_bounds__(kThreads) writeRows(const WriteJob job) {
  using U = Unit<Coder>;
  const std::int64_t token = std::int64_t{blockIdx.x} * blockDim.y + threadIdx.y;
  if (token >= job.tokens) return;
  const std::int64_t slot = job.slots[token];
  const unsigned refused = job.claimed->refused;
  if (slot < 0 || refused != 0) return;

  const int units = static_cast<int>(job.geometry.columns()) / U::kCount;
  const int lanes = static_cast<int>(blockDim.x);
  for (int first = static_cast<int>(threadIdx.x); first < units; first += 2 * lanes) {
    typename U::In in[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      in[i] = U::load(job.parts[i / 2], token, min(first + i % 2 * lanes, units - 1));
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const Part& part = job.parts[i / 2];
      const int unit = first + i % 2 * lanes;
      if (unit >= units) continue;
      static_cast<typename U::Out*>(part.to)[slot * units + unit] = Coder::code(in[i], part.scale);
    }
  }
}

/// A tile's keys or values in shared memory, by slot. The padding spreads a column over the banks.
template <typename Element>
using Tile = Vector<Element>[kBandSlots][kTileColumns * sizeof(Element) / 16 + 1];

template <typename Coder>
__device__ __forceinline__ void fillTiles(const WriteJob& job, const int* tokens, int firstColumn,
                                          int columns, Tile<typename Coder::Out>* tiles) {
  using U = Unit<Coder>;
  constexpr int kRowUnits = kTileColumns / U::kCount;
  constexpr int kRowsAtOnce = kThreads / kRowUnits;
  constexpr int kRounds = kBandSlots / kRowsAtOnce;
  const int unit = static_cast<int>(threadIdx.x % kRowUnits);
  const int firstRow = static_cast<int>(threadIdx.x / kRowUnits);
  if (unit * U::kCount >= columns) return;

  typename U::In in[2 * kRounds] = {};
#pragma unroll
  for (int i = 0; i < 2 * kRounds; ++i) {
    const int token = tokens[firstRow + i / 2 * kRowsAtOnce];
    if (token >= 0) in[i] = U::load(job.parts[i % 2], token, firstColumn / U::kCount + unit);
  }
#pragma unroll
  for (int i = 0; i < 2 * kRounds; ++i) {
    auto* row = reinterpret_cast<typename U::Out*>(tiles[i % 2][firstRow + i / 2 * kRowsAtOnce]);
    row[unit] = Coder::code(in[i], job.parts[i % 2].scale);
  }
}

/// Consecutive threads write consecutive vectors: one slot's run of keys, or one column's values.
template <typename Element>
__device__ __forceinline__ void emptyTiles(const WriteJob& job, const int* tokens, unsigned band,
                                           int firstColumn, int columns,
                                           const Tile<Element>* tiles) {
  constexpr int kCount = 16 / sizeof(Element);
  constexpr int kColumnVectors = kBandSlots / kCount;
  const std::int64_t pageSlots = job.geometry.pageSlots;
  const unsigned pageBands = static_cast<unsigned>(pageSlots) / kBandSlots;
  const std::int64_t position = band % pageBands * kBandSlots;
  const std::int64_t start = (band / pageBands * job.geometry.columns() + firstColumn) * pageSlots;
  auto* keys = static_cast<Vector<Element>*>(job.parts[0].to) + start / kCount + position;
  auto* values = static_cast<Vector<Element>*>(job.parts[1].to) + (start + position) / kCount;

  const int keyRow = static_cast<int>(threadIdx.x % kBandSlots);
  const int firstValueRow = static_cast<int>(threadIdx.x % kColumnVectors) * kCount;
  unsigned owned = 0;
#pragma unroll
  for (int i = 0; i < kCount; ++i) owned |= (tokens[firstValueRow + i] >= 0 ? 1U : 0U) << i;

  for (int at = static_cast<int>(threadIdx.x); at < columns * kColumnVectors; at += kThreads) {
    const int run = at / kBandSlots;
    if (tokens[keyRow] >= 0) keys[run * pageSlots + keyRow] = tiles[0][keyRow][run];
    if (owned == 0) continue;

    const int column = at / kColumnVectors;
    Vector<Element>& to = values[(column * pageSlots + firstValueRow) / kCount];
    Vector<Element> gathered;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      gathered.at[i] = reinterpret_cast<const Element*>(tiles[1][firstValueRow + i])[column];
    }
    if (owned != (1U << kCount) - 1) {
      const Vector<Element> before = to;
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        if ((owned >> i & 1U) == 0) gathered.at[i] = before.at[i];
      }
    }
    to = gathered;
  }
}

/// The split layout, for aligned rows and pages of whole bands. A token's values lie a page's
/// length apart, so this goes by bands instead of tokens, and transposes in shared memory.
template <typename Coder>
__global__ void __launch_bounds__(kThreads) writeBands(const WriteJob job) {
  __shared__ Tile<typename Coder::Out> tiles[2];
  __shared__ int tokens[kBandSlots];  // Negative for a slot that keeps its content.
  const ClaimResult claimed = *job.claimed;
  if (claimed.refused != 0) return;

  const int firstColumn = static_cast<int>(blockIdx.x) * kTileColumns;
  const int columns = min(static_cast<int>(job.geometry.columns()) - firstColumn, kTileColumns);
  for (unsigned listed = blockIdx.y; listed < claimed.bands; listed += gridDim.y) {
    const unsigned band = job.bands[listed];
    if (threadIdx.x < kBandSlots) {
      const Ticket owner = job.slotOwners[band * kBandSlots + threadIdx.x];
      tokens[threadIdx.x] =
          owner >= job.firstTicket ? static_cast<int>(owner - job.firstTicket) : -1;
    }
    __syncthreads();
    fillTiles<Coder>(job, tokens, firstColumn, columns, tiles);
    __syncthreads();
    emptyTiles<typename Coder::Out>(job, tokens, band, firstColumn, columns, tiles);
    __syncthreads();
  }
}

/// Any layout, shape and alignment. A thread block takes a token.
template <typename Coder>
__global__ void __launch_bounds__(kThreads) writeElements(const WriteJob job) {
  const std::int64_t token = blockIdx.x;
  const std::int64_t slot = job.slots[token];
  if (slot < 0 || job.claimed->refused != 0) return;
#pragma unroll
  for (int index = 0; index < 2; ++index) {
    const Part& part = job.parts[index];
    const auto which = static_cast<KvPart>(index);
    const auto run = static_cast<unsigned>(job.geometry.run(which));
    const auto* from = static_cast<const typename Coder::In*>(part.from) + token * part.stride;
    auto* to = static_cast<typename Coder::Out*>(part.to) + job.geometry.indexOf(which, slot, 0);
    for (unsigned column = threadIdx.x; column < job.geometry.columns(); column += kThreads) {
      const Vector<typename Coder::In, 1> in{from[column]};
      to[(column - column % run) * job.geometry.pageSlots + column % run] =
          Coder::code(in, part.scale).at[0];
    }
  }
}

}  // namespace quantscope::kv
