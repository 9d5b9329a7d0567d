#include "tf_ops/core/tree_lstm/loops.h"

#include "tf_ops/core/cpu/simd/activations.h"
#include "tf_ops/core/tree_lstm/kernels.h"

GRAFT_BEGIN_LOOPS

template <class T>
void Forget(const Family<T>& family, const T* gates, T* kept) {
  const int64_t units = family.units;
  for (int k = 0; k < family.count; ++k) {
    const Child<T> child = family.children[k];
    T* const forgotten = child.forgotten;
    const T *const own = gates + kGateF * units, *const cell = child.state + kCell * units;
    const T* const added = family.ordered ? gates + kGateSlope * units : forgotten;
    const T weight = family.ordered ? child.position : 1;
    ForEachVector<T>(units, [=](auto part) {
      const Vector<T> gate = Sigmoid<T>(part.Read(own) + weight * part.Read(added));
      part.Write(gate, forgotten);
      part.Write((k ? part.Read(kept) : Vector<T>{}) + gate * part.Read(cell), kept);
    });
  }
}

template <class T>
void Finish(const T* gates, const T* kept, int64_t units, bool for_grad, T* state) {
  ForEachVector<T>(units, [=](auto part) {
    const Vector<T> input = Sigmoid<T>(part.Read(gates + kGateI * units));
    const Vector<T> candidate = Tanh<T>(part.Read(gates + kGateC * units));
    part.Write(input * candidate + part.Read(kept), state + kCell * units);
    if (!for_grad) return;
    part.Write(input, state + kInputGate * units);
    part.Write(candidate, state + kCandidate * units);
  });
  // A loop of its own, since two long chains in a row would leave the CPU little to overlap.
  ForEachVector<T>(units, [=](auto part) {
    const Vector<T> output = Sigmoid<T>(part.Read(gates + kGateO * units));
    part.Write(output * Tanh<T>(part.Read(state + kCell * units)), state + kHidden * units);
    if (for_grad) part.Write(output, state + kOutputGate * units);
  });
}

template <class T>
void FinishBack(const T* state, const T* hidden_grad, const T* cell_grad, int64_t units, T* grads,
                T* total_cell_grad) {
  ForEachVector<T>(units, [=](auto part) {
    const Vector<T> input = part.Read(state + kInputGate * units),
                    candidate = part.Read(state + kCandidate * units),
                    output = part.Read(state + kOutputGate * units),
                    squashed = Tanh<T>(part.Read(state + kCell * units));
    const Vector<T> of_hidden = part.Read(hidden_grad) + part.Read(grads + kHiddenGrad * units);
    const Vector<T> of_cell = part.Read(cell_grad) + part.Read(grads + kCellGrad * units) +
                              of_hidden * output * (1 - squashed * squashed);
    part.Write(of_cell, total_cell_grad);
    part.Write(of_cell * candidate * input * (1 - input), grads + kGateI * units);
    part.Write(of_cell * input * (1 - candidate * candidate), grads + kGateC * units);
    part.Write(of_hidden * squashed * output * (1 - output), grads + kGateO * units);
  });
}

template <class T>
void ForgetBack(const Family<T>& family, const T* total_cell_grad, T* sums) {
  const int64_t units = family.units;
  const bool ordered = family.ordered;
  for (int k = 0; k < family.count; ++k) {
    const Child<T> child = family.children[k];
    ForEachVector<T>(units, [=](auto part) {
      const auto add = [=](Vector<T> term, T* sum) {
        part.Write(k ? part.Read(sum) + term : term, sum);
      };
      const Vector<T> gate = part.Read(child.forgotten);
      const Vector<T> of_cell = part.Read(total_cell_grad) * gate;
      const Vector<T> of_gate = of_cell * part.Read(child.state + kCell * units) * (1 - gate);
      part.Write(of_cell, child.grads + kCellGrad * units);
      add(of_gate, sums);
      ordered ? add(child.position * of_gate, sums + units)
              : part.Write(of_gate, child.grads + kForgottenGrad * units);
    });
  }
}

template <class T>
constexpr CellLoops<T> kLoops = {Forget<T>, Finish<T>, FinishBack<T>, ForgetBack<T>};

GRAFT_END_LOOPS

GRAFT_REGISTER_LOOPS(kLoops<float>, kLoops<double>);
