#include <utility>

#include "tests/native/backend.h"
#include "tests/native/emulated/device.h"

namespace graft {
namespace {

class EmulatedGpu final : public cuda::Gpu {
 public:
  // Small, so that the checks' batches take several chunks. The glue's own GPUs keep the default.
  EmulatedGpu() { chunk_bytes = 1 << 18; }

 private:
  void* Allocate(size_t bytes) override { return emulated::Allocate(bytes, kAlignment); }
  void Free(void* memory) override { emulated::Free(memory); }
  void* stream() const override { return emulated::Stream(); }

  void Upload(const void* source, int64_t bytes, void* target) override {
    void* const copy = std::memcpy(emulated::AllocatePinned(bytes), source, bytes);
    QueueUpload(copy, bytes, target);
    emulated::Enqueue(stream(), [copy] { emulated::FreePinned(copy); });
  }

  void RunGemm(const cuda::Gemm& gemm) override {
    const auto& [a, b, c, transpose_a, accumulate, transpose_b, batch] = gemm;
    if (c.rows != (transpose_a ? a.columns : a.rows) ||
        c.columns != (transpose_b ? b.rows : b.columns) ||
        gemm.depth() != (transpose_b ? b.columns : b.rows)) {
      throw std::logic_error("These shapes cannot be multiplied");
    }
    const auto operand = [](const Matrix& each, bool transposed) -> emulated::Operand {
      return {each.dtype, each.data, transposed, int(each.columns), each.rows * each.columns};
    };
    emulated::Gemm(stream(), c.columns, c.rows, gemm.depth(), batch, 1, operand(b, transpose_b),
                   operand(a, transpose_a), accumulate, operand(c, false));
  }
};

}  // namespace

cuda::Gpu& TheGpu() {
  static EmulatedGpu gpu;
  return gpu;
}

Cost TakeCost() {
  const emulated::Counts counts = std::exchange(emulated::counts, {});
  return {counts.waits, counts.launches, counts.multiplications, counts.longest_loop};
}

}  // namespace graft
