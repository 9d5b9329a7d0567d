#include "tf_ops/core/base/float16.h"
#include "tf_ops/core/cpu/simd/activations.h"
#include "tf_ops/core/cpu/simd/row_sums.h"

GRAFT_BEGIN_LOOPS

template <class From, class To>
void Convert(const From* __restrict source, int64_t count, To* __restrict target) {
  using Between = std::conditional_t<sizeof(From) == 2 || sizeof(To) == 2, float, To>;
  int64_t i = 0;
#ifdef GRAFT_TARGET
  if constexpr (std::is_same_v<From, Float16> && std::is_same_v<To, float>) {
    for (; i + 8 <= count; i += 8) {
      const __m128i halves = _mm_loadu_si128(reinterpret_cast<const __m128i*>(source + i));
      _mm256_storeu_ps(target + i, _mm256_cvtph_ps(halves));
    }
  } else if constexpr (std::is_same_v<From, float> && std::is_same_v<To, Float16>) {
    for (; i + 8 <= count; i += 8) {
      const __m128i halves =
          _mm256_cvtps_ph(_mm256_loadu_ps(source + i), _MM_FROUND_TO_NEAREST_INT);
      _mm_storeu_si128(reinterpret_cast<__m128i*>(target + i), halves);
    }
  }
#endif
#if defined(GRAFT_TARGET) && defined(GRAFT_MULTIPLIES_BFLOAT16)
  if constexpr (std::is_same_v<From, float> && std::is_same_v<To, Bfloat16>) {
    return ForEachVector<float>(count, [=](auto part) {
      const auto halves = reinterpret_cast<__m256i>(_mm512_cvtneps_pbh(part.Read(source)));
      _mm256_mask_storeu_epi16(target + part.at, part.Words(), halves);
    });
  } else if constexpr (std::is_same_v<From, Bfloat16> && std::is_same_v<To, float>) {
    return ForEachVector<float>(count, [=](auto part) {
      const __m256i halves = _mm256_maskz_loadu_epi16(part.Words(), source + part.at);
      const auto words =
          reinterpret_cast<Vector<uint32_t>>(_mm512_maskz_cvtepu16_epi32(part.Words(), halves));
      part.Write(reinterpret_cast<Vector<float>>(words << 16), target);
    });
  }
#endif
  for (; i < count; ++i) target[i] = static_cast<To>(static_cast<Between>(source[i]));
}

template <class T>
void LoadAs(DType dtype, const void* source, int64_t count, T* target) {
  switch (dtype) {
    case DType::kFloat16:
      return Convert(static_cast<const Float16*>(source), count, target);
    case DType::kBfloat16:
      return Convert(static_cast<const Bfloat16*>(source), count, target);
    case DType::kFloat32:
      return Convert(static_cast<const float*>(source), count, target);
    default:
      return Convert(static_cast<const double*>(source), count, target);
  }
}

template <class T>
void StoreAs(const T* source, int64_t count, DType dtype, void* target) {
  switch (dtype) {
    case DType::kFloat16:
      return Convert(source, count, static_cast<Float16*>(target));
    case DType::kBfloat16:
      return Convert(source, count, static_cast<Bfloat16*>(target));
    case DType::kFloat32:
      return Convert(source, count, static_cast<float*>(target));
    default:
      return Convert(source, count, static_cast<double*>(target));
  }
}

template <class T, int N>
void SumRows(const Term<T, N>* terms, int count, int64_t width, T* sums, bool accumulate) {
  SumStrips<T, N, N == 1 ? 8 : 4, kLanes<T>>(terms, count, 0, width, sums, accumulate);
}

template <class T>
void Dots(const T* row, const T* other, int64_t count, int64_t width, T* products) {
  for (int64_t i = 0; i < count; ++i, row += width, other += width) {
    Vector<T> sums{};
    ForEachVector<T>(width, [&](auto part) { sums += part.Read(row) * part.Read(other); });
    products[i] = SumOfLanes<T>(sums);
  }
}

template <class T>
void SlopeRow(Activation activation, const T* grad, const T* activated, int64_t width, T* target) {
  WithActivation(activation, [=](auto kind) {
    ForEachVector<T>(width, [=](auto part) {
      part.Write(Sloped<decltype(kind)::value, T>(part.Read(grad), part.Read(activated)), target);
    });
  });
}

template <class T>
constexpr RowLoops<T> kLoops = {SumRows<T, 1>, SumRows<T, 3>, Dots<T>,
                                SlopeRow<T>,   LoadAs<T>,     StoreAs<T>};

GRAFT_END_LOOPS

GRAFT_REGISTER_LOOPS(kLoops<float>, kLoops<double>);
