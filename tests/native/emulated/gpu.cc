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
    const auto& [a, b, c, transpose_a, accumulate] = gemm;
    if (c.columns != b.columns || c.rows != (transpose_a ? a.columns : a.rows) ||
        b.rows != (transpose_a ? a.rows : a.columns)) {
      throw std::logic_error("These shapes cannot be multiplied");
    }
    c.dtype == DType::kFloat64 ? MultiplyAs<double>(gemm) : MultiplyAs<float>(gemm);
  }

  template <class T>
  void MultiplyAs(const cuda::Gemm& gemm) const {
    const auto& [a, b, c, transpose_a, accumulate] = gemm;
    emulated::Gemm<T>(stream(), false, transpose_a, c.columns, c.rows, b.rows, 1,
                      static_cast<T*>(b.data), b.columns, static_cast<T*>(a.data), a.columns,
                      accumulate, static_cast<T*>(c.data), c.columns);
  }
};

}  // namespace

cuda::Gpu& TheGpu() {
  static EmulatedGpu gpu;
  return gpu;
}

Cost TakeCost() {
  const emulated::Counts counts = std::exchange(emulated::counts, {});
  return {counts.waits, counts.launches};
}

}  // namespace graft
