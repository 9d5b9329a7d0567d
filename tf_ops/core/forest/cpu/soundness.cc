#include "tf_ops/core/forest/soundness.h"

#include <atomic>

#include "tf_ops/core/cpu/cpu.h"

namespace graft::cpu {

void Execute(const Cpu& cpu, const CheckPacked& job) {
  for (int64_t item = 0; item <= job.forest.items(); ++item) {
    if (HasSoundStart(job.forest, item)) continue;
    *job.damaged = 1;
    return;
  }
  std::atomic<bool> all_sound{true};
  cpu.runtime.ParallelRanges(job.forest.size(), 25, [&](int64_t node, int64_t stop) {
    const Forest forest = job.forest;
    bool sound = true;
    for (int64_t item = forest.ItemOf(node); node < stop; ++item) {
      const int64_t begin = forest.starts()[item].node, end = forest.starts()[item + 1].node;
      for (; node < std::min(end, stop); ++node) {
        sound &= IsSound(forest, begin, end, job.width, node);
      }
    }
    if (!sound) all_sound = false;
  });
  if (!all_sound) *job.damaged = 1;
}

void Execute(const Cpu& cpu, const CheckSkeleton& job) {
  std::atomic<bool> all_sound{true};
  cpu.runtime.ParallelRanges(job.forest.size(), 40, [&](int64_t node, int64_t stop) {
    const Forest forest = job.forest;
    bool sound = true;
    // Two loops, since one would run out of registers.
    for (int64_t at = node; at < stop; ++at) sound &= HasSoundShape(forest[at], at, forest.size());
    for (int64_t at = node; at < stop; ++at) sound &= HasSoundCopies(forest, job.skeleton, at);
    if (!sound) all_sound = false;
  });
  if (!all_sound) *job.damaged = 1;
}

}  // namespace graft::cpu
