// The order in which the CPU visits nodes, children before parents.
//
//   stage    its chunks need only earlier stages, so threads take them without a barrier
//   chunk    whole subtrees, sorted by height, so that each height is one product
//
// Trees that are small beside a thread's share all fit in the first stage. A larger tree gives its
// lower subtrees to that stage, and what is left of it is divided again in the next.
//
// In a shared forest any subtree may need any other, so each height is a stage of its own.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "tf_ops/core/base/runtime.h"
#include "tf_ops/core/forest/forest.h"

namespace graft::cpu {

struct Visit {
  const Node* node;
  int32_t height;  // 0 for a leaf. Else above that of each child in the same stage, and at least 1.
};

// A run of visits within a chunk.
struct Visits {
  const Visit* begin() const { return first; }
  const Visit* end() const { return first + count; }
  const Node& operator[](int64_t i) const { return *first[i].node; }

  // The `index`-th part of at most `size`. It is empty if there is no such part.
  Visits Part(int64_t index, int64_t size) const {
    const int64_t from = std::clamp<int64_t>(index * size, 0, count);
    return {first + from, std::clamp<int64_t>((index + 1) * size, 0, count) - from};
  }

  // These take away up to `limit` visits of one height, from the front or from the back.
  Visits TakeLowest(int64_t limit) {
    int64_t taken = 1;
    while (taken < std::min(limit, count) && first[taken].height == first->height) ++taken;
    first += taken;
    count -= taken;
    return {first - taken, taken};
  }
  Visits TakeHighest(int64_t limit) {
    int64_t taken = 1;
    while (taken < std::min(limit, count) && end()[-1 - taken].height == end()[-1].height) ++taken;
    count -= taken;
    return {end(), taken};
  }

  const Visit* first;
  int64_t count;
};

class Schedule {
 public:
  struct Stage {
    std::vector<Visits> chunks;
    int workers;
  };

  // `node_cycles` is about how long one node takes.
  Schedule(Runtime& runtime, const Forest& forest, double node_cycles);

  const std::vector<Stage>& stages() const { return stages_; }

 private:
  void PlanSubtrees(Runtime& runtime, const Forest& forest, double node_cycles);
  void PlanHeights(Runtime& runtime, const Forest& skeleton, double node_cycles);

  Buffer<Visit> visits_;
  std::vector<Stage> stages_;
};

}  // namespace graft::cpu
