// The loops that most kernels need: conversions between float types, weighted sums, and slopes.
#pragma once

#include <cstdint>

#include "tf_ops/core/base/activation.h"
#include "tf_ops/core/base/tensor.h"

namespace graft::cpu {

// A row, and its weight in each of N sums.
template <class T, int N>
struct Term {
  const T* row;
  T weights[N];
};

// T is the type that arithmetic is done in: float or double.
template <class T>
struct RowLoops {
  // Weighted sums of rows. `sums` holds 1 or 3 rows of `width`, one after another.
  void (*sum)(const Term<T, 1>* terms, int count, int64_t width, T* sums, bool accumulate);
  void (*sum3)(const Term<T, 3>* terms, int count, int64_t width, T* sums, bool accumulate);

  // The dot product of each of the `count` slices, of `width` each, that the two rows consist of.
  void (*dots)(const T* row, const T* other, int64_t count, int64_t width, T* products);

  // Takes a gradient back through an activation, given what that gave. `target` may be `grad`.
  void (*times_slope)(Activation activation, const T* grad, const T* activated, int64_t width,
                      T* target);

  // Conversions from and to any float type.
  void (*load)(DType dtype, const void* source, int64_t count, T* target);
  void (*store)(const T* source, int64_t count, DType dtype, void* target);
};

}  // namespace graft::cpu
