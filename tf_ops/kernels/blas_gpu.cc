#include <limits>

#include "tensorflow/core/platform/tensor_float_32_utils.h"
#include "tf_ops/kernels/blas.h"
#include "tf_ops/ops/bridge.h"
#include "tf_ops/xla/handlers.h"
#include "xla/stream_executor/blas.h"
#include "xla/stream_executor/platform_manager.h"
#include "xla/stream_executor/stream.h"
#include "xla/stream_executor/stream_executor.h"

namespace graft {
namespace {

namespace se = stream_executor;
using se::blas::BlasSupport;
using se::blas::ComputationType;
using se::blas::DataType;
using se::blas::Transpose;

DataType TypeOf(const Matrix& matrix) {
  if (matrix.dtype == DType::kFloat16) return DataType::kHalf;
  if (matrix.dtype == DType::kBfloat16) return DataType::kBF16;
  return matrix.dtype == DType::kFloat64 ? DataType::kDouble : DataType::kFloat;
}

Transpose TransposeIf(bool flag) { return flag ? Transpose::kTranspose : Transpose::kNoTranspose; }

// Two of the argument types have other names in each TensorFlow version, so they are deduced.
template <class Memory, class Options>
absl::Status CallBlas(absl::Status (BlasSupport::*plain_gemm)(
                          se::Stream*, Transpose, Transpose, uint64_t, uint64_t, uint64_t, DataType,
                          const void*, const Memory&, int, const Memory&, int, const void*, Memory*,
                          int, const Options&, se::blas::CallContext),
                      se::Stream* stream, const cuda::Gemm& gemm) {
  BlasSupport* blas = stream->parent()->AsBlas();
  if (!blas) return absl::InternalError("TensorFlow has no BLAS for this GPU");
  Options options;
  options.allow_tf32 = tensorflow::tensor_float_32_execution_enabled();
  const bool is_double = gemm.c.dtype == DType::kFloat64;
  static constexpr float kFloats[] = {0, 1};
  static constexpr double kDoubles[] = {0, 1};
  const auto factor = [&](int value) -> const void* {
    return is_double ? static_cast<const void*>(kDoubles + value) : kFloats + value;
  };
  const auto whole = [&](const Matrix& first) {
    return Memory(first.data, gemm.batch * first.bytes());
  };
  const Memory a = whole(gemm.a), b = whole(gemm.b);
  Memory c = whole(gemm.c);

  // BLAS is column-major, so it is asked for the transposed product.
  if (gemm.batch == 1 && gemm.a.dtype == gemm.c.dtype) {
    return (blas->*plain_gemm)(stream, TransposeIf(gemm.transpose_b), TransposeIf(gemm.transpose_a),
                               gemm.c.columns, gemm.c.rows, gemm.depth(), TypeOf(gemm.c), factor(1),
                               b, gemm.b.columns, a, gemm.a.columns, factor(gemm.accumulate), &c,
                               gemm.c.columns, options, se::blas::CallContext::kNone);
  }
  // With the default algorithm, the options alone do not turn TensorFloat-32 on.
  const bool rounds = options.allow_tf32 && gemm.a.dtype == DType::kFloat32;
  const ComputationType arithmetic = is_double ? ComputationType::kF64
                                     : rounds  ? ComputationType::kTF32AsF32
                                               : ComputationType::kF32;
  const auto stride = [](const Matrix& first) { return first.rows * first.columns; };
  return blas->DoBlasGemmStridedBatchedWithAlgorithm(
      stream, TransposeIf(gemm.transpose_b), TransposeIf(gemm.transpose_a), gemm.c.columns,
      gemm.c.rows, gemm.depth(), factor(1), b, TypeOf(gemm.b), gemm.b.columns, stride(gemm.b), a,
      TypeOf(gemm.a), gemm.a.columns, stride(gemm.a), factor(gemm.accumulate), &c, TypeOf(gemm.c),
      gemm.c.columns, stride(gemm.c), gemm.batch, arithmetic, se::blas::kDefaultAlgorithm, options,
      /*output_profile_result=*/nullptr, se::blas::CallContext::kNone);
}

// XLA numbers only the devices that it uses, so its number does not say whose stream this is.
se::Stream* FindStream(void* cuda_stream) {
  const auto platform = se::PlatformManager::PlatformWithName("CUDA");
  ThrowIfError(platform.status());
  for (int device = 0; device < (*platform)->VisibleDeviceCount(); ++device) {
    // ExecutorForDevice would start up a device that the user has left alone.
    const auto executor = (*platform)->FindExisting(device);
    if (!executor.ok()) continue;
    if (se::Stream* stream = (*executor)->FindAllocatedStream(cuda_stream)) return stream;
  }
  throw std::runtime_error("XLA's CUDA stream is unknown to TensorFlow");
}

}  // namespace

void RunBlas(se::Stream* stream, const cuda::Gemm& gemm) {
  const int64_t largest = std::max({gemm.c.rows, gemm.c.columns, gemm.depth()});
  if (largest > std::numeric_limits<int>::max()) {
    Reject("A matrix has a side of ", largest, ", but the GPU's BLAS takes 32-bit sizes");
  }
  ThrowIfError(CallBlas(&BlasSupport::DoBlasGemm, stream, gemm));
}

void RunGemmForXla(void* cuda_stream, const cuda::Gemm& gemm) {
  RunBlas(FindStream(cuda_stream), gemm);
}

void* CudaStream(se::Stream* stream) { return stream->platform_specific_handle().stream; }

}  // namespace graft
