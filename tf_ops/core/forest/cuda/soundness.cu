#include "tf_ops/core/cuda/launch.cuh"
#include "tf_ops/core/forest/soundness.h"

namespace graft::cuda {
namespace {

__device__ bool IsSoundAt(const CheckNodes& job, int64_t node) {
  const ItemStart* start = job.forest.starts() + job.forest.ItemOf(node);
  return IsSound(job.forest, start[0].node, start[1].node, job.width, node);
}

__device__ bool IsSoundAt(const CheckSkeleton& job, int64_t node) {
  return HasSoundShape(job.forest[node], node, job.forest.size()) &&
         HasSoundCopies(job.forest, job.skeleton, node);
}

template <class Job>
struct FlagDamage {
  Job job;
  int32_t* damaged;  // Every thread that writes here writes the same.

  __device__ void operator()(int64_t node) const {
    if (!IsSoundAt(job, node)) *damaged = 1;
  }
};

template <class Job>
void CheckAll(Gpu& gpu, const Job& job) {
  const Buffer<int32_t> flag(gpu, 1);
  int32_t damaged;
  gpu.Zero(flag.data(), sizeof damaged);
  ForEach(gpu, job.forest.size(), FlagDamage<Job>{job, flag.data()});
  gpu.Download(flag.data(), sizeof damaged, &damaged);
  *job.sound = !damaged;
}

}  // namespace

void Execute(Gpu& gpu, const CheckNodes& job) { CheckAll(gpu, job); }
void Execute(Gpu& gpu, const CheckSkeleton& job) { CheckAll(gpu, job); }

}  // namespace graft::cuda
