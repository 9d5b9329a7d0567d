// Sums over groups of terms, where one group may hold millions: a common leaf has that many copies.
// Runs of terms that lie within one group are summed first, so that no thread has a long loop.
#pragma once

#include "tf_ops/core/cuda/long_sums.cuh"

namespace graft::cuda {

// `Terms` numbers its terms from 0, group after group, and has these members:
//   T, kLanes, kCount         the arithmetic type, and a thread's columns and sums
//   Begin(group), End(group)  a group's terms
//   GroupOf(term)
//   Add(term, column, sums)   adds the term's kLanes columns from `column` on
template <class Terms>
struct GroupSums {
  using T = typename Terms::T;
  using Sums = LongSums<T, Terms::kCount>;
  static constexpr int64_t kRun = 64;

  // Comes before any Total. The result must outlive the launch of the kernels that call that.
  Buffer<T> SumRuns(Gpu& gpu, int64_t count) {
    Buffer<T> memory(gpu, count / kRun, width / Terms::kLanes * Terms::kCount);
    runs = memory.data();
    ForEach(gpu, memory.size() / Terms::kCount, *this);
    return memory;
  }

  // Sums one run, if that is of use.
  __device__ void operator()(int64_t index) const {
    const Cell cell(index, width, Terms::kLanes);
    const int64_t first = cell.row * kRun;
    if (terms.GroupOf(first) != terms.GroupOf(first + kRun - 1)) return;
    Sums sums;
    for (int64_t term = first; term < first + kRun; ++term) terms.Add(term, cell.column, sums);
    T* const run = RunAt(first, cell.column);
    for (int i = 0; i < Terms::kCount; ++i) run[i] = sums.template Result<1>(i)[0];
  }

  __device__ Sums Total(int64_t group, int64_t column) const {
    Sums sums;
    for (int64_t term = terms.Begin(group), end = terms.End(group); term < end;) {
      if (term % kRun != 0 || term + kRun > end) {
        terms.Add(term++, column, sums);
        continue;
      }
      for (int i = 0; i < Terms::kCount; ++i) sums[i] += RunAt(term, column)[i];
      sums.EndTerm();
      term += kRun;
    }
    return sums;
  }

  __device__ T* RunAt(int64_t first, int64_t column) const {
    return runs + (first / kRun * width + column) / Terms::kLanes * Terms::kCount;
  }

  Terms terms;
  int64_t width;
  T* runs = nullptr;
};

}  // namespace graft::cuda
