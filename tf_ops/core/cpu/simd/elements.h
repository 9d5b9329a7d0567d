// Element-wise products. Included through level.h.
#pragma once

#include "tf_ops/core/cpu/simd/vector.h"

// A target may be the very array that is read, but never a shifted part of it.
#ifdef __clang__
// Clang warns of the element types for which it finds vectors of no use.
#pragma clang diagnostic ignored "-Wpass-failed"
#define GRAFT_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define GRAFT_INDEPENDENT _Pragma("GCC ivdep")
#endif

namespace graft::cpu {
namespace {

// target[i] = values(lanes, i), where `lanes` says how many to compute at once.
template <class T, class Values>
GRAFT_INLINE void FillRun(const Run<T>& target, const Values& values) {
  constexpr int kStep = kLanes<T>, kLine = 64 / sizeof(T);
  constexpr std::integral_constant<int, 1> kOne;
  constexpr std::integral_constant<int, kStep> kMany;
  const auto [data, count, streams, upcoming] = target;
  int64_t i = 0;
  if (streams) {
    for (; reinterpret_cast<uintptr_t>(data + i) % 64 && i < count; ++i) {
      Store(values(kOne, i), data + i);
    }
    for (; i + kLine <= count; i += kLine) {
      if (upcoming) __builtin_prefetch(upcoming + i);
      GRAFT_UNROLL for (int j = 0; j < kLine; j += kStep)
          Stream(values(kMany, i + j), data + i + j);
    }
  }
  for (; i + kStep <= count; i += kStep) Store(values(kMany, i), data + i);
  for (; i < count; ++i) Store(values(kOne, i), data + i);
}

template <class T>
void ScaleAndAdd(const T* x, T scale, const T* addend, const Run<T>& target) {
  FillRun(target, [=](auto lanes, int64_t i) {
    return Load<lanes>(x + i) * scale + Load<lanes>(addend + i);
  });
}

template <bool Conjugated, class T>
void MultiplyRun(const T* a, const T* b, bool b_repeats, const Run<T>& run) {
  if constexpr (std::is_floating_point_v<T>) {
    if (b_repeats) {
      return FillRun(run, [a, b = *b](auto lanes, int64_t i) { return Load<lanes>(a + i) * b; });
    }
    return FillRun(run,
                   [=](auto lanes, int64_t i) { return Load<lanes>(a + i) * Load<lanes>(b + i); });
  }
  T* const target = run.data;
  const int64_t count = run.count;
  if (b_repeats) {
    const T factor = Conjugated ? Conjugate(*b) : *b;
    GRAFT_INDEPENDENT for (int64_t i = 0; i < count; ++i) target[i] = Times(a[i], factor);
  } else {
    GRAFT_INDEPENDENT for (int64_t i = 0; i < count; ++i) {
      target[i] = Times(a[i], Conjugated ? Conjugate(b[i]) : b[i]);
    }
  }
}

template <class T>
void AddRun(const T* a, const T* b, bool b_repeats, int64_t count, Wide<T>* __restrict sums) {
  if (b_repeats) {
    const T factor = Conjugate(*b);
    for (int64_t i = 0; i < count; ++i) sums[i] += Wide<T>(Times(a[i], factor));
    return;
  }
  // This run is in cache by now. Fetching the next keeps the memory busy meanwhile.
  constexpr int kLine = 64 / sizeof(T);
  int64_t i = 0;
  for (; i + kLine <= count; i += kLine) {
    __builtin_prefetch(a + count + i);
#pragma GCC unroll 1
    for (int64_t j = i; j < i + kLine; ++j) sums[j] += Wide<T>(Times(a[j], Conjugate(b[j])));
  }
  for (; i < count; ++i) sums[i] += Wide<T>(Times(a[i], Conjugate(b[i])));
}

template <class T>
Wide<T> DotRun(const T* a, const T* b, int64_t count) {
  Wide<T> total{};
  int64_t i = 0;
  if constexpr (std::is_floating_point_v<T>) {
    constexpr int kStep = kLanes<T>, kVectors = 4;
    Vector<T> sums[kVectors] = {};
    for (; i + kVectors * kStep <= count; i += kVectors * kStep) {
      GRAFT_UNROLL for (int v = 0; v < kVectors; ++v) {
        if (v * GRAFT_VECTOR_BYTES % 64 == 0) __builtin_prefetch(a + count + i + v * kStep);
        sums[v] += Load<kStep>(a + i + v * kStep) * Load<kStep>(b + i + v * kStep);
      }
    }
    for (; i + kStep <= count; i += kStep) sums[0] += Load<kStep>(a + i) * Load<kStep>(b + i);
    const Vector<T> lanes = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    GRAFT_UNROLL for (int lane = 0; lane < kStep; ++lane) total += lanes[lane];
  }
  for (; i < count; ++i) total += Wide<T>(Times(a[i], Conjugate(b[i])));
  return total;
}

}  // namespace
}  // namespace graft::cpu
