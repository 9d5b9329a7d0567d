#include "tf_ops/core/cuda/launch.cuh"
#include "tf_ops/core/forest/soundness.h"

namespace graft::cuda {
namespace {

// The starts are checked in the same launch, so this cannot trust them.
__device__ bool IsSoundNode(const CheckPacked& job, int64_t node) {
  const Forest& forest = job.forest;
  if (forest.items() == 0) return false;
  const int64_t item = forest.ItemOf(node);
  if (!HasSoundStart(forest, item) || !HasSoundStart(forest, item + 1)) return false;
  const int64_t begin = forest.starts()[item].node, end = forest.starts()[item + 1].node;
  return begin <= node && node < end && IsSound(forest, begin, end, job.width, node);
}

__device__ bool IsSoundAt(const CheckPacked& job, int64_t index) {
  const int64_t item = index - job.forest.size();
  return item < 0 ? IsSoundNode(job, index) : HasSoundStart(job.forest, item);
}

__device__ bool IsSoundAt(const CheckSkeleton& job, int64_t node) {
  return HasSoundShape(job.forest[node], node, job.forest.size()) &&
         HasSoundCopies(job.forest, job.skeleton, node);
}

template <class Job>
struct FlagDamage {
  Job job;

  __device__ void operator()(int64_t index) const {
    if (!IsSoundAt(job, index)) atomicOr(job.damaged, 1);
  }
};

}  // namespace

// These write the guard's flag, so they run without a guard.
void Execute(Gpu& gpu, const CheckPacked& job) {
  ForEach(gpu, job.forest.size() + job.forest.items() + 1, FlagDamage<CheckPacked>{job}, Guard());
}

void Execute(Gpu& gpu, const CheckSkeleton& job) {
  ForEach(gpu, job.forest.size(), FlagDamage<CheckSkeleton>{job}, Guard());
}

}  // namespace graft::cuda
