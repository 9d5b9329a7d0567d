// The Tree-LSTM. With z = x @ kernel + bias, and k running over a node's children:
//
//   c = sigmoid(z_i + r_i) * tanh(z_c + r_c) + sum of sigmoid(z_f + r_f[k]) * c[k]
//   h = sigmoid(z_o + r_o) * tanh(c)
//
// Child-sum: r = (sum of h[k]) @ R, but r_f[k] = h[k] @ R_f.
// Ordered:   r = [sum of (1 - p[k]) h[k], sum of p[k] h[k]] @ R, with p the position among
// siblings,
//            and r_f[k] = (1 - p[k]) r_f_left + p[k] r_f_right.
#pragma once

#include "tf_ops/core/base/call.h"
#include "tf_ops/core/forest/forest.h"

namespace graft {

// The blocks, each of U columns, in a node's row of the state. kForgotten is the forget gate that
// the node's parent applies to it. Only the gradient needs the blocks from kInputGate on.
enum StateBlock { kCell, kHidden, kForgotten, kInputGate, kCandidate, kOutputGate, kStateBlocks };

// Where the forget gate that is applied to `node` lies in a state with `blocks` blocks in a row,
// counted in blocks. Each repeat in a shared forest has its own, after all the rows.
GRAFT_HOST_DEVICE inline int64_t ForgottenBlock(const Forest& forest, const Node& node,
                                                int blocks) {
  return forest.IsRepeat(node) ? forest.rows() * blocks + forest.RepeatIndex(node)
                               : node.row * blocks + kForgotten;
}

struct Lstm {
  int64_t units() const { return kernel.columns / 4; }

  Forest forest;  // On the host, whatever the device.
  bool ordered;
  Matrix nodes;
  Matrix kernel;     // [F, 4 U], for the gates i, f, c, o.
  Matrix recurrent;  // [U, 4 U] likewise, or [2 U, 5 U] for i, f_left, f_right, c, o.
  Matrix bias;       // One row, or none.
};

// `cells` and `state` may have no rows. The state has the arithmetic type.
struct Recur {
  Lstm of;
  Matrix hidden, cells, state;
};

// `cells_grad` and `nodes_grad` may have no rows.
struct RecurBack {
  Lstm of;
  Matrix state, hidden_grad, cells_grad;
  Matrix nodes_grad, kernel_grad, recurrent_grad, bias_grad;
};

GRAFT_DECLARE_KERNELS(Recur);
GRAFT_DECLARE_KERNELS(RecurBack);

}  // namespace graft
