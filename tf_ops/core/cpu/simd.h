// The inner loops, compiled once for each instruction set and chosen at run time.
// Everything above them is ordinary C++ for the baseline CPU.
#pragma once

#include <algorithm>
#include <cstdint>
#include <tuple>
#include <vector>

#include "tf_ops/core/arithmetic.h"
#include "tf_ops/core/numbers.h"
#include "tf_ops/core/tensor.h"

namespace graft::cpu {

// Memory that will be needed next. A product fetches it into cache a little at a time, so that
// the wait is hidden behind its arithmetic.
class Upcoming {
 public:
  static constexpr int kCapacity = 192, kLineBytes = 64;

  // The CPU follows a long row by itself, so its start may be enough.
  void Add(const Matrix& matrix, int64_t row, int64_t max_lines = 64) {
    const char* start = static_cast<const char*>(matrix.at(row));
    const int64_t lines = std::min(CeilDiv(matrix.row_bytes(), kLineBytes), max_lines);
    if (count_ == kCapacity || lines == 0) return;
    spans_[count_++] = {start, lines};
    lines_ += lines;
  }

  int64_t lines() const { return lines_; }

  void Fetch(int64_t lines) {
    while (lines > 0 && next_ != count_) {
      Span& span = spans_[next_];
      const int64_t taken = std::min(lines, span.lines);
      for (int64_t i = 0; i < taken; ++i) __builtin_prefetch(span.start + i * kLineBytes);
      span = {span.start + taken * kLineBytes, span.lines - taken};
      next_ += span.lines == 0;
      lines -= taken;
    }
  }

 private:
  struct Span {
    const char* start;
    int64_t lines;
  };

  Span spans_[kCapacity];
  int count_ = 0, next_ = 0;
  int64_t lines_ = 0;
};

// c (+)= a @ b. Rows of a and c are reached through pointers, so they are used where they lie.
template <class T>
struct Product {
  const T* const* a;  // a[row][k * a_step]
  int64_t a_step;
  const T* b;  // In panels: b[column / P * panel_step + k * P + column % P], P = panel_columns.
  int64_t panel_step;
  T* const* c;
  int64_t rows, depth, columns;
  bool accumulate;
  Upcoming* upcoming = nullptr;
};

// A row, and its weight in each of N sums.
template <class T, int N>
struct Term {
  const T* row;
  T weights[N];
};

// A candidate for a maximum: the sum of the terms between the previous candidate's `end` and this.
template <class T>
struct Candidate {
  const Term<T, 1>* end;
  int32_t index;
};

// Where an element-wise loop writes. It may be the very array that the loop reads.
template <class T>
struct Run {
  T* data;
  int64_t count;
  bool streams;                 // See streaming.h.
  const T* upcoming = nullptr;  // Read next, and fetched meanwhile if this run streams.
};

// T is the type that arithmetic is done in: float or double.
template <class T>
struct FloatLoops {
  int64_t panel_columns;
  void (*product)(const Product<T>& product);

  // Weighted sums of rows. `sums` holds 1 or 3 rows of `width`, one after another.
  void (*sum)(const Term<T, 1>* terms, int count, int64_t width, T* sums, bool accumulate);
  void (*sum3)(const Term<T, 3>* terms, int count, int64_t width, T* sums, bool accumulate);

  // Where `row` beats `best`, replaces it and records `index` in `winners`.
  void (*keep_max)(const T* row, int32_t index, int64_t width, T* best, int32_t* winners);

  // The same for `count` sums in turn, which never leave the registers.
  void (*keep_max_sum)(const Term<T, 1>* terms, const Candidate<T>* candidates, int count,
                       int64_t width, T* best, int32_t* winners);

  void (*scale_and_add)(const T* x, T scale, const T* addend, const Run<T>& target);

  // Conversions from and to any float type.
  void (*load)(DType dtype, const void* source, int64_t count, T* target);
  void (*store)(const T* source, int64_t count, DType dtype, void* target);
};

// Runs of `count` elements. If `b_repeats`, b is one value. All but `multiply` conjugate b.
template <class T>
struct ElementLoops {
  void (*multiply)(const T* a, const T* b, bool b_repeats, const Run<T>& target);
  void (*multiply_conjugate)(const T* a, const T* b, bool b_repeats, const Run<T>& target);
  void (*add)(const T* a, const T* b, bool b_repeats, int64_t count, Wide<T>* sums);
  Wide<T> (*dot)(const T* a, const T* b, int64_t count);
};

template <class... Elements>
using LoopsFor = std::tuple<FloatLoops<float>, FloatLoops<double>, ElementLoops<Elements>...>;

struct SimdLevel {
  const char* name;
  LoopsFor<float, double, Complex<float>, Complex<double>, uint8_t, uint16_t, uint32_t, uint64_t>
      loops;
};

// The levels that this CPU can run, from the baseline up.
const std::vector<const SimdLevel*>& SupportedLevels();

// The highest of them, or the one that TF_GRAFT_SIMD names.
const SimdLevel& DefaultLevel();

}  // namespace graft::cpu
