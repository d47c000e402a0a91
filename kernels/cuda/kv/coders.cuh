#pragma once

#include <type_traits>

#include "kernels/kv/rules.h"

// A coder turns elements of its type In into elements of its type Out, as bit patterns.

namespace quantscope::kv {

/// Elements that move in one access.
template <typename Element, int Count = 16 / sizeof(Element)>
struct alignas(sizeof(Element) * Count) Vector {
  Element at[Count];
};

struct Scale {
  float value = 1;
  float reciprocal = 1;
};

template <typename Bits>
struct Copier {
  using In = Bits;
  using Out = Bits;

  template <int Count>
  static __device__ __forceinline__ Vector<Out, Count> code(Vector<In, Count> in, Scale) {
    return in;
  }
};

template <KvElement From, KvElement To>
struct Fp8Coder {
  using In = std::conditional_t<From == KvElement::F32, std::uint32_t, std::uint16_t>;
  using Out = std::uint8_t;

  template <int Count>
  static __device__ __forceinline__ Vector<Out, Count> code(Vector<In, Count> in, Scale scale) {
    Vector<Out, Count> out;
    if constexpr (Count == 1) {
      out.at[0] = static_cast<Out>(pair(scaled(in.at[0], scale), 0));
    } else {
      Vector<std::uint16_t, Count / 2> pairs;
#pragma unroll
      for (int i = 0; i < Count / 2; ++i) {
        pairs.at[i] = pair(scaled(in.at[2 * i], scale), scaled(in.at[2 * i + 1], scale));
      }
      std::memcpy(&out, &pairs, sizeof out);
    }
    return out;
  }

 private:
  /// One correction of the product gives the rounded quotient (Markstein). It is arranged to keep
  /// the sign of zero, and left out where the value saturates anyway, as infinity would give NaN.
  static __device__ __forceinline__ float scaled(std::uint32_t bits, Scale scale) {
    const float value = From == KvElement::F32
                            ? floatOf(bits)
                            : (From == KvElement::F16 ? halfToFloat(bits) : bfloatToFloat(bits));
    const float guess = value * scale.reciprocal;
    const float excess = fmaf(guess, scale.value, -value);
    return fabsf(guess) < 0x1p20F ? fmaf(-excess, scale.reciprocal, guess) : guess;
  }

  static __device__ __forceinline__ std::uint16_t pair(float low, float high) {
#if __CUDA_ARCH__ >= 900
    // These cards have too much bandwidth for arithmetic to keep up, and an instruction for it.
    std::uint16_t codes = 0;
    if constexpr (To == KvElement::E4M3) {
      asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(codes) : "f"(high), "f"(low));
    } else {
      asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(codes) : "f"(high), "f"(low));
    }
    return codes;
#else
    constexpr SmallFloat kFormat = formatOf(To);
    return static_cast<std::uint16_t>(toFp8(kFormat, low) | toFp8(kFormat, high) << 8);
#endif
  }
};

}  // namespace quantscope::kv
