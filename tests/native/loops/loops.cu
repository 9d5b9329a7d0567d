// Counts the longest loop of any thread, with no help from the kernels' source. They are compiled
// to report each basic block that they enter, and the count is how often one thread enters the same
// block. So nested loops count as the product of their rounds.
#include "tests/native/backend.h"
#include "tf_ops/core/cuda/launch.cuh"

extern "C" [[gnu::no_sanitize_coverage]] void __sanitizer_cov_trace_pc() {
  struct Block {
    uint64_t thread;
    int64_t entries;
  };
  // Far more places than one kernel's code has bytes, so that its blocks never share one.
  static Block blocks[1 << 20];
  if (emulated::running_thread == 0) return;
  Block& block = blocks[reinterpret_cast<uintptr_t>(__builtin_return_address(0)) % (1 << 20)];
  if (block.thread != emulated::running_thread) block = {emulated::running_thread, 0};
  if (++block.entries > emulated::counts.longest_loop)
    emulated::counts.longest_loop = block.entries;
}

namespace graft {
namespace {

struct WalkAlone {
  float* values;
  int64_t count;

  __device__ void operator()(int64_t) const {
    for (int64_t i = 1; i < count; ++i) values[i] += values[i - 1];
  }
};

Answer Counted(Request& request) {
  Answer answer = CallDirectly(request, cpu::DefaultLevel(), &TheGpu());
  answer.cost = TakeCost();
  return answer;
}

Answer OnTheCpu(Request& request) { return CallDirectly(request, cpu::DefaultLevel(), nullptr); }

// Adds a kernel whose one thread walks as many rows as the first input has.
Answer WithPlantedLoop(Request& request) {
  const Buffer<float> values(TheGpu(), request.inputs.begin()->tensor.shape[0]);
  cuda::ForEach(TheGpu(), 1, WalkAlone{values.data(), values.size()});
  return Counted(request);
}

}  // namespace

std::vector<Backend> Backends() {
  return {{"cpu", OnTheCpu}, {"cuda", Counted}, {"cuda-planted", WithPlantedLoop}};
}

}  // namespace graft
