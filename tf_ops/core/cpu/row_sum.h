#pragma once

#include <utility>

#include "tf_ops/core/cpu/machine.h"

namespace graft::cpu {

// One thread's weighted sum of any number of rows, which must stay in place until it is finished.
// Batches are added in double, so that millions of terms stay accurate.
template <class T>
class RowSum {
 public:
  RowSum(const Machine<T>& machine, int64_t width)
      : loops_(machine.loops), batch_(machine.runtime, width), totals_(machine.runtime, width) {}

  void Add(const T* row, T weight = 1) {
    if (count_ == kBatch) Carry();
    terms_[count_++] = {row, {weight}};
  }

  // Writes the sum, and begins the next. `target` may be one of the rows.
  void Finish(T* target) {
    if (!carried_)
      return loops_.sum(terms_, std::exchange(count_, 0), batch_.size(), target, false);
    Carry();
    std::copy_n(totals_.data(), totals_.size(), target);
    carried_ = false;
  }

 private:
  static constexpr int kBatch = 64;

  void Carry() {
    loops_.sum(terms_, std::exchange(count_, 0), batch_.size(), batch_.data(), false);
    if (!std::exchange(carried_, true)) std::fill_n(totals_.data(), totals_.size(), 0.0);
    for (int64_t i = 0; i < totals_.size(); ++i) totals_[i] += batch_[i];
  }

  const RowLoops<T>& loops_;
  Buffer<T> batch_;
  Buffer<double> totals_;
  Term<T, 1> terms_[kBatch];
  int count_ = 0;
  bool carried_ = false;
};

}  // namespace graft::cpu
