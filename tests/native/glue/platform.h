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

// Only DoBlasGemm is defined. The linker is told to leave the others null.
class EmulatedBlas final : public blas::BlasSupport {
 public:
  ~EmulatedBlas() override;
  gpu::BlasLt* GetBlasLt() override { return nullptr; }

  TENSORFLOW_STREAM_EXECUTOR_GPU_BLAS_SUPPORT_OVERRIDES
};

inline absl::Status EmulatedBlas::DoBlasGemm(Stream* stream, blas::Transpose transpose_a,
                                             blas::Transpose transpose_b, uint64_t m, uint64_t n,
                                             uint64_t k, blas::DataType type, const void* alpha,
                                             const DeviceAddressBase& a, int lda,
                                             const DeviceAddressBase& b, int ldb, const void* beta,
                                             DeviceAddressBase* c, int ldc, const EngineOptions&,
                                             blas::CallContext) {
  const auto multiply = [&](auto zero) {
    using T = decltype(zero);
    emulated::Gemm(
        stream->platform_specific_handle().stream, transpose_a != blas::Transpose::kNoTranspose,
        transpose_b != blas::Transpose::kNoTranspose, m, n, k, *static_cast<const T*>(alpha),
        static_cast<const T*>(a.opaque()), lda, static_cast<const T*>(b.opaque()), ldb,
        *static_cast<const T*>(beta), static_cast<T*>(c->opaque()), ldc);
    return absl::OkStatus();
  };
  if (type == blas::DataType::kFloat) return multiply(0.f);
  if (type == blas::DataType::kDouble) return multiply(0.);
  return absl::UnimplementedError("The emulated BLAS multiplies only float and double");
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
