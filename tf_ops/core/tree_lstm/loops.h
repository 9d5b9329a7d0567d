// The element-wise part of the cell. A row of gates holds blocks of U columns in this order:
//
//   i | c | o | f | slope
//
// so that a leaf, which has no forget gate, uses the first three. The ordered cell's forget gate
// for a child at position p is sigmoid(f + p * slope), which makes the slope f_right - f_left.
#pragma once

#include <cstdint>

namespace graft::cpu {

enum Gate { kGateI, kGateC, kGateO, kGateF, kGateSlope, kMaxGates };

// In the backward pass each node has a row of kMaxGates blocks, which ends up as the gradient of
// its gates. Until then, its parent leaves these there. Only the child-sum cell has the last.
enum Inherited { kHiddenGrad = kGateI, kCellGrad = kGateC, kForgottenGrad = kGateSlope };

template <class T>
struct Child {
  T *state, *forgotten;
  T* grads;  // Null in the forward pass.
  T position;
};

template <class T>
struct Family {
  const Child<T>* children;
  int count;
  int64_t units;
  bool ordered;
};

template <class T>
struct CellLoops {
  // kept = sum of f[k] * c[k]. Writes f[k] to each child's `forgotten`, where the child-sum cell
  // must have left h[k] @ R_f.
  void (*forget)(const Family<T>& family, const T* gates, T* kept);
  // Writes c and h to the state, and with `for_grad` the activated gates too.
  void (*finish)(const T* gates, const T* kept, int64_t units, bool for_grad, T* state);

  // Turns the inherited gradients in `grads` into those of the gates i, c and o, and gives c's.
  void (*finish_back)(const T* state, const T* hidden_grad, const T* cell_grad, int64_t units,
                      T* grads, T* total_cell_grad);
  // Hands the gradients of c and f down to the children. `sums` gets those of f and of the slope.
  void (*forget_back)(const Family<T>& family, const T* total_cell_grad, T* sums);
};

}  // namespace graft::cpu
