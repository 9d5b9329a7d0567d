// A node's window is the node and its descendants nearer than max_depth. Its output is
//   sum over the window of  x[member] @ (left * W_left + right * W_right + top * W_top).
#pragma once

#include <cstdint>

#include "tf_ops/core/base/operator.h"
#include "tf_ops/core/forest/forest.h"

namespace graft {

// The middle axis of `filters`.
enum Side { kLeft, kRight, kTop, kSides };

template <class T>
struct Weights {
  T left, right, top;
};

class Window {
 public:
  static constexpr int kMaxDepth = 1024;

  explicit Window(const Attributes& attributes)
      : tbcnn_(attributes.String("weighting") == "tbcnn") {
    const int64_t depth = attributes.Int("max_depth");
    if (depth < 1 || depth > kMaxDepth) {
      Reject("max_depth must be in 1..", kMaxDepth, ", got ", depth);
    }
    reach_ = static_cast<int32_t>(depth - 1);
    levels_ = tbcnn_ && reach_ > 0 ? reach_ : reach_ + 1;
  }

  // The distance of the farthest members.
  GRAFT_HOST_DEVICE int32_t reach() const { return reach_; }

  // At distance 0 this is (0, 0, 1), whatever the position.
  template <class T>
  GRAFT_HOST_DEVICE Weights<T> At(int32_t distance, T position) const {
    const T sides = T(distance) / T(levels_);
    const T rising = sides * position, falling = sides * (1 - rising);
    return {tbcnn_ ? falling : rising, tbcnn_ ? rising : falling, 1 - sides};
  }

  template <class T>
  GRAFT_HOST_DEVICE Weights<T> Of(const Node& top, const Node& member) const {
    return At<T>(member.depth - top.depth, member.Position<T>());
  }

  // The member that follows `member` in the window of `top`. Members lie before End(top).
  GRAFT_HOST_DEVICE static const Node* Next(const Node* top, const Node* member, int32_t reach) {
    return member + (member->depth - top->depth == reach ? member->size : 1);
  }
  const Node* Next(const Node* top, const Node* member) const { return Next(top, member, reach_); }
  GRAFT_HOST_DEVICE static const Node* End(const Node* top) { return top + top->size; }

  // The top of the next window that holds `member`, going up from `top`; or null.
  GRAFT_HOST_DEVICE const Node* NextTop(const Node& member, const Node* top) const {
    return top->up != 0 && member.depth - top->depth < reach_ ? top - top->up : nullptr;
  }

 private:
  bool tbcnn_;
  int32_t reach_, levels_;
};

}  // namespace graft
