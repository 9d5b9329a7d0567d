// The emulated device as TensorFlow sees a GPU: a platform, an executor, a stream and a BLAS.
#pragma once

#include <atomic>

#include "tests/native/emulated/device.h"
#include "xla/stream_executor/blas.h"
#include "xla/stream_executor/host/host_executor.h"
#include "xla/stream_executor/host/host_stream.h"
#include "xla/stream_executor/platform.h"
#include "xla/stream_executor/platform_manager.h"

namespace stream_executor {

// Only two methods are defined. The linker is told to leave the others null.
class EmulatedBlas final : public blas::BlasSupport {
 public:
  ~EmulatedBlas() override;
  gpu::BlasLt* GetBlasLt() override { return nullptr; }

  TENSORFLOW_STREAM_EXECUTOR_GPU_BLAS_SUPPORT_OVERRIDES
};

inline absl::Status EmulatedBlas::DoBlasGemmStridedBatchedWithAlgorithm(
    Stream* stream, blas::Transpose transpose_a, blas::Transpose transpose_b, uint64_t m,
    uint64_t n, uint64_t k, const void* alpha, const DeviceAddressBase& a, blas::DataType type_a,
    int lda, int64_t stride_a, const DeviceAddressBase& b, blas::DataType type_b, int ldb,
    int64_t stride_b, const void* beta, DeviceAddressBase* c, blas::DataType type_c, int ldc,
    int64_t stride_c, int batch, blas::ComputationType arithmetic, blas::AlgorithmType,
    const EngineOptions&, blas::ProfileResult*, blas::CallContext) {
  const bool is_double = type_c == blas::DataType::kDouble;
  if (is_double != (arithmetic == blas::ComputationType::kF64) ||
      (arithmetic == blas::ComputationType::kTF32AsF32 && type_a != blas::DataType::kFloat)) {
    return absl::InvalidArgumentError("This arithmetic does not go with these types");
  }
  const auto factor = [&](const void* value) {
    return is_double ? *static_cast<const double*>(value) : *static_cast<const float*>(value);
  };
  const auto dtype = [](blas::DataType type) {
    if (type == blas::DataType::kHalf) return graft::DType::kFloat16;
    if (type == blas::DataType::kBF16) return graft::DType::kBfloat16;
    return type == blas::DataType::kDouble ? graft::DType::kFloat64 : graft::DType::kFloat32;
  };
  constexpr auto kAsItIs = blas::Transpose::kNoTranspose;
  emulated::Gemm(stream->platform_specific_handle().stream, m, n, k, batch, factor(alpha),
                 {dtype(type_a), a.opaque(), transpose_a != kAsItIs, lda, stride_a},
                 {dtype(type_b), b.opaque(), transpose_b != kAsItIs, ldb, stride_b}, factor(beta),
                 {dtype(type_c), c->opaque(), false, ldc, stride_c});
  return absl::OkStatus();
}

inline absl::Status EmulatedBlas::DoBlasGemm(
    Stream* stream, blas::Transpose transpose_a, blas::Transpose transpose_b, uint64_t m,
    uint64_t n, uint64_t k, blas::DataType type, const void* alpha, const DeviceAddressBase& a,
    int lda, const DeviceAddressBase& b, int ldb, const void* beta, DeviceAddressBase* c, int ldc,
    const EngineOptions& options, blas::CallContext context) {
  const auto arithmetic =
      type == blas::DataType::kDouble ? blas::ComputationType::kF64 : blas::ComputationType::kF32;
  return DoBlasGemmStridedBatchedWithAlgorithm(
      stream, transpose_a, transpose_b, m, n, k, alpha, a, type, lda, 0, b, type, ldb, 0, beta, c,
      type, ldc, 0, 1, arithmetic, blas::kDefaultAlgorithm, options, nullptr, context);
}

// TensorFlow polls it from a thread of its own.
struct EmulatedEvent final : Event {
  Status PollForStatus() override { return pending ? Status::kPending : Status::kComplete; }

  std::atomic<bool> pending{false};
};

class EmulatedStream final : public host::HostStream {
 public:
  using HostStream::HostStream;

  PlatformSpecificHandle platform_specific_handle() const override { return {emulated::Stream()}; }

  absl::Status RecordEvent(Event* event) override {
    std::atomic<bool>& pending = static_cast<EmulatedEvent*>(event)->pending;
    pending = true;
    emulated::Enqueue(emulated::Stream(), [&pending] { pending = false; });
    return absl::OkStatus();
  }
};

class EmulatedExecutor final : public host::HostExecutor {
 public:
  using HostExecutor::HostExecutor;

  blas::BlasSupport* AsBlas() override { return &blas_; }
  absl::StatusOr<std::unique_ptr<Event>> CreateEvent() override {
    return std::make_unique<EmulatedEvent>();
  }
  Stream* FindAllocatedStream(void* cuda_stream) override {
    return cuda_stream == emulated::Stream() ? &stream : nullptr;
  }

  EmulatedStream stream{this};

 private:
  EmulatedBlas blas_;
};

// Two cards, of which the user has chosen the second. XLA calls that one device 0.
class EmulatedPlatform final : public Platform {
 public:
  static EmulatedPlatform& Get() {
    static auto* const platform = new EmulatedPlatform;
    return *platform;
  }

  PlatformId id() const override { return nullptr; }
  const std::string& Name() const override { return name_; }
  int VisibleDeviceCount() const override { return 2; }
  absl::StatusOr<std::unique_ptr<DeviceDescription>> DescriptionForDevice(int card) const override {
    return host::HostExecutor::CreateDeviceDescription(card);
  }
  absl::StatusOr<StreamExecutor*> FindExisting(int card) override {
    if (card != kChosenCard) return absl::NotFoundError("This card is not in use");
    return &executor;
  }
  absl::StatusOr<StreamExecutor*> ExecutorForDevice(int card) override {
    return FindExisting(card);
  }

  static constexpr int kChosenCard = 1;
  EmulatedExecutor executor{this, kChosenCard};

 private:
  const std::string name_ = "CUDA";
};

}  // namespace stream_executor
