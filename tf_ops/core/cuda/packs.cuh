// Loads and stores of up to 16 bytes at a time, converting between storage and arithmetic types.
#pragma once

#include <initializer_list>
#include <type_traits>

#include "tf_ops/core/cuda/launch.cuh"

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#else
#include "tf_ops/core/base/float16.h"
#endif

namespace graft::cuda {

#ifdef __CUDACC__
using Float16 = __half;
using Bfloat16 = __nv_bfloat16;
#endif

template <class T, int Lanes>
struct alignas(sizeof(T) * Lanes < 16 ? sizeof(T) * Lanes : 16) Pack {
  T lanes[Lanes];

  __device__ T& operator[](int lane) { return lanes[lane]; }
  __device__ T operator[](int lane) const { return lanes[lane]; }
};

template <class To, class From, int Lanes>
__device__ Pack<To, Lanes> Convert(const Pack<From, Lanes>& from) {
  using Between = std::conditional_t<sizeof(From) == 2 || sizeof(To) == 2, float, To>;
  Pack<To, Lanes> to;
  for (int lane = 0; lane < Lanes; ++lane) to[lane] = To(Between(from[lane]));
  return to;
}

// A tensor's elements. All threads take the same branch on the type, so it costs next to nothing.
struct Array {
  DType dtype;
  void* data;

  template <class T, int Lanes>
  __device__ Pack<T, Lanes> Load(int64_t offset) const {
    if constexpr (std::is_floating_point_v<T>) {
      if (dtype == DType::kFloat16) return Convert<T>(Read<Float16, Lanes>(offset));
      if (dtype == DType::kBfloat16) return Convert<T>(Read<Bfloat16, Lanes>(offset));
      if (dtype == DType::kFloat32) return Convert<T>(Read<float, Lanes>(offset));
    }
    return Read<T, Lanes>(offset);
  }

  template <class T, int Lanes>
  __device__ void Store(int64_t offset, const Pack<T, Lanes>& values) const {
    if constexpr (std::is_floating_point_v<T>) {
      if (dtype == DType::kFloat16) return Write(offset, Convert<Float16>(values));
      if (dtype == DType::kBfloat16) return Write(offset, Convert<Bfloat16>(values));
      if (dtype == DType::kFloat32) return Write(offset, Convert<float>(values));
    }
    Write(offset, values);
  }

 private:
  template <class Stored, int Lanes>
  __device__ Pack<Stored, Lanes> Read(int64_t offset) const {
    return *reinterpret_cast<const Pack<Stored, Lanes>*>(static_cast<Stored*>(data) + offset);
  }

  template <class Stored, int Lanes>
  __device__ void Write(int64_t offset, const Pack<Stored, Lanes>& values) const {
    *reinterpret_cast<Pack<Stored, Lanes>*>(static_cast<Stored*>(data) + offset) = values;
  }
};

inline Array ArrayOf(const Matrix& matrix) { return {matrix.dtype, matrix.data}; }

template <class T>
inline constexpr DType kDTypeOf = std::is_same_v<T, float> ? DType::kFloat32 : DType::kFloat64;

// Working memory in the arithmetic type.
template <class T>
struct Scratch {
  Scratch(Gpu& gpu, int64_t rows, int64_t columns)
      : buffer(gpu, rows, columns), matrix{kDTypeOf<T>, buffer.data(), rows, columns} {}

  Matrix Top(int64_t rows) const { return {matrix.dtype, matrix.data, rows, matrix.columns}; }

  Buffer<T> buffer;
  Matrix matrix;
};

// A matrix that is read a pack at a time.
template <class T, int Lanes>
struct RowPacks {
  __device__ Pack<T, Lanes> operator()(int64_t row, int64_t pack) const {
    return values.Load<T, Lanes>(row * width + pack * Lanes);
  }

  Array values;
  int64_t width;
};

// A kernel's arithmetic type, and how many elements a thread takes at once.
template <class Arithmetic, int LaneCount>
struct Format {
  using T = Arithmetic;
  static constexpr int kLanes = LaneCount;
};

// Calls `use(format)` with 16-byte packs of `dtype` if rows of `width` in these arrays allow them.
template <class T, class Use>
void WithLanes(DType dtype, int64_t width, std::initializer_list<const void*> arrays,
               const Use& use) {
  constexpr int kLanes = 16 / sizeof(T);
  uintptr_t addresses = 0;
  for (const void* array : arrays) addresses |= reinterpret_cast<uintptr_t>(array);
  if (addresses % 16 != 0 || width % kLanes != 0) return use(Format<T, 1>{});
  if constexpr (std::is_same_v<T, float>) {
    if (SizeOf(dtype) == 2 && width % 8 == 0) return use(Format<T, 8>{});
  }
  use(Format<T, kLanes>{});
}

// Calls `use` with a value of the type that `dtype` is computed in.
template <class Use>
void WithArithmetic(DType dtype, const Use& use) {
  dtype == DType::kFloat64 ? use(double{}) : use(float{});
}

// WithArithmetic and WithLanes, for kernels that work on the rows of `matrix`, unless it is empty.
template <class Use>
void WithFormat(const Matrix& matrix, const void* other, const Use& use) {
  if (matrix.bytes() == 0) return;
  WithArithmetic(matrix.dtype, [&](auto type) {
    WithLanes<decltype(type)>(matrix.dtype, matrix.columns, {matrix.data, other}, use);
  });
}

// Calls `use` with a value of a type as large as `dtype`.
template <class Use>
void WithElementOf(DType dtype, const Use& use) {
  switch (SizeOf(dtype)) {
    case 1:
      return use(uint8_t{});
    case 2:
      return use(uint16_t{});
    case 4:
      return use(uint32_t{});
    case 8:
      return use(uint64_t{});
    default:
      return use(Pack<uint64_t, 2>{});
  }
}

// A thread's pack, when a matrix's packs are numbered row by row.
struct Cell {
  __device__ Cell(int64_t index, int64_t width, int lanes)
      : row(index * lanes / width), column(index * lanes - row * width) {}

  int64_t row, column;
};

}  // namespace graft::cuda
