// The cuBLAS that the variable CUBLAS names: PyTorch and JAX ship one, but toolkits often lack it.
#pragma once

#include <dlfcn.h>

#include <cstdlib>

#include "tf_ops/core/cuda/gpu.h"

namespace graft {

class Cublas {
 public:
  Cublas() {
    const char* path = std::getenv("CUBLAS");
    library_ = dlopen(path ? path : "libcublas.so", RTLD_NOW);
    if (!library_) throw std::runtime_error(dlerror());
    Call("cublasCreate_v2", &handle_);
  }

  void Run(void* stream, const cuda::Gemm& gemm) const {
    Call("cublasSetStream_v2", handle_, stream);
    gemm.c.dtype == DType::kFloat64 ? MultiplyAs<double>(gemm) : MultiplyAs<float>(gemm);
  }

 private:
  template <class... Arguments>
  void Call(const char* name, Arguments... arguments) const {
    const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(library_, name));
    if (!function || function(arguments...) != 0) throw std::runtime_error(Concat(name, " failed"));
  }

  // The values of cudaDataType_t.
  static int TypeOf(const Matrix& matrix) {
    if (matrix.dtype == DType::kFloat16) return 2;
    if (matrix.dtype == DType::kBfloat16) return 14;
    return matrix.dtype == DType::kFloat64 ? 1 : 0;
  }

  // The values of cublasComputeType_t.
  static int ArithmeticOf(const Matrix& factor) {
    if (factor.dtype == DType::kFloat64) return 70;
    return factor.dtype == DType::kFloat32 && std::getenv("TF32") ? 77 : 68;
  }

  // BLAS is column-major, so it is asked for the transposed product.
  template <class T>
  void MultiplyAs(const cuda::Gemm& gemm) const {
    constexpr int kDefaultAlgorithm = -1;
    const T alpha = 1, beta = gemm.accumulate;
    const Matrix &a = gemm.a, &b = gemm.b, &c = gemm.c;
    Call("cublasGemmStridedBatchedEx", handle_, int(gemm.transpose_b), int(gemm.transpose_a),
         int(c.columns), int(c.rows), int(gemm.depth()), &alpha, b.data, TypeOf(b), int(b.columns),
         b.rows * b.columns, a.data, TypeOf(a), int(a.columns), a.rows * a.columns, &beta, c.data,
         TypeOf(c), int(c.columns), c.rows * c.columns, int(gemm.batch), ArithmeticOf(a),
         kDefaultAlgorithm);
  }

  void *library_, *handle_;
};

}  // namespace graft
