// Sums and maxima of rows of any width. Included through level.h.
#pragma once

#include "tf_ops/core/cpu/simd/vector.h"

namespace graft::cpu {
namespace {

// Sums strips of `Vectors` registers while they fit, then hands on to narrower strips.
template <class T, int N, int Vectors, int Lanes>
GRAFT_INLINE void SumStrips(const Term<T, N>* terms, int count, int64_t column, int64_t width,
                            T* sums, bool accumulate) {
  for (; column + Vectors * Lanes <= width; column += Vectors * Lanes) {
    Vector<T, Lanes> strip[N][Vectors];
    GRAFT_UNROLL for (int n = 0; n < N; ++n) {
      GRAFT_UNROLL for (int v = 0; v < Vectors; ++v) {
        strip[n][v] = Vector<T, Lanes>{};
        if (accumulate) strip[n][v] = Load<Lanes>(sums + n * width + column + v * Lanes);
      }
    }
    for (const Term<T, N>* term = terms; term != terms + count; ++term) {
      GRAFT_UNROLL for (int v = 0; v < Vectors; ++v) {
        const auto values = Load<Lanes>(term->row + column + v * Lanes);
        GRAFT_UNROLL for (int n = 0; n < N; ++n) strip[n][v] += term->weights[n] * values;
      }
    }
    GRAFT_UNROLL for (int n = 0; n < N; ++n) {
      GRAFT_UNROLL for (int v = 0; v < Vectors; ++v) {
        Store(strip[n][v], sums + n * width + column + v * Lanes);
      }
    }
  }
  if (column == width) return;
  if constexpr (Vectors > 1) {
    SumStrips<T, N, Vectors / 2, Lanes>(terms, count, column, width, sums, accumulate);
  } else if constexpr (Lanes > 1) {
    SumStrips<T, N, 1, Lanes / 2>(terms, count, column, width, sums, accumulate);
  }
}

template <class T, int N>
void SumRows(const Term<T, N>* terms, int count, int64_t width, T* sums, bool accumulate) {
  SumStrips<T, N, N == 1 ? 8 : 4, kLanes<T>>(terms, count, 0, width, sums, accumulate);
}

// Beats, lane by lane.
template <class Values, class Indices>
GRAFT_INLINE void KeepBetter(Values values, Indices index, Values& best, Indices& winners) {
  const auto wins = ~(values <= best) & (best == best);
  best = wins ? values : best;
  winners = __builtin_convertvector(wins, Indices) ? index : winners;
}

template <class T, int Lanes = kLanes<T>>
void KeepMax(const T* row, int32_t index, int64_t width, T* best, int32_t* winners) {
  int64_t i = 0;
  for (; i + Lanes <= width; i += Lanes) {
    auto held = Load<Lanes>(best + i);
    auto holders = Load<Lanes>(winners + i);
    KeepBetter(Load<Lanes>(row + i), Vector<int32_t, Lanes>{} + index, held, holders);
    Store(held, best + i);
    Store(holders, winners + i);
  }
  if constexpr (Lanes > 1) KeepMax<T, 1>(row + i, index, width - i, best + i, winners + i);
}

template <class T, int Vectors, int Lanes>
GRAFT_INLINE void KeepMaxStrips(const Term<T, 1>* terms, const Candidate<T>* candidates, int count,
                                int64_t column, int64_t width, T* best, int32_t* winners) {
  for (; column + Vectors * Lanes <= width; column += Vectors * Lanes) {
    Vector<T, Lanes> held[Vectors];
    Vector<int32_t, Lanes> holders[Vectors];
    GRAFT_UNROLL for (int v = 0; v < Vectors; ++v) {
      held[v] = Load<Lanes>(best + column + v * Lanes);
      holders[v] = Load<Lanes>(winners + column + v * Lanes);
    }
    const Term<T, 1>* term = terms;
    for (const Candidate<T>* each = candidates; each != candidates + count; ++each) {
      Vector<T, Lanes> sums[Vectors];
      GRAFT_UNROLL for (int v = 0; v < Vectors; ++v) sums[v] = Vector<T, Lanes>{};
      for (; term != each->end; ++term) {
        GRAFT_UNROLL for (int v = 0; v < Vectors; ++v) {
          sums[v] += term->weights[0] * Load<Lanes>(term->row + column + v * Lanes);
        }
      }
      GRAFT_UNROLL for (int v = 0; v < Vectors; ++v) {
        KeepBetter(sums[v], Vector<int32_t, Lanes>{} + each->index, held[v], holders[v]);
      }
    }
    GRAFT_UNROLL for (int v = 0; v < Vectors; ++v) {
      Store(held[v], best + column + v * Lanes);
      Store(holders[v], winners + column + v * Lanes);
    }
  }
  if (column == width) return;
  if constexpr (Vectors > 1) {
    KeepMaxStrips<T, Vectors / 2, Lanes>(terms, candidates, count, column, width, best, winners);
  } else if constexpr (Lanes > 1) {
    KeepMaxStrips<T, 1, Lanes / 2>(terms, candidates, count, column, width, best, winners);
  }
}

template <class T>
void KeepMaxSum(const Term<T, 1>* terms, const Candidate<T>* candidates, int count, int64_t width,
                T* best, int32_t* winners) {
  KeepMaxStrips<T, 8, kLanes<T>>(terms, candidates, count, 0, width, best, winners);
}

}  // namespace
}  // namespace graft::cpu
