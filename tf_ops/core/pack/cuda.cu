// A thread writes one element.
#include "tf_ops/core/cuda/packs.cuh"
#include "tf_ops/core/pack/kernels.h"

namespace graft::cuda {
namespace {

template <class Element>
struct PackElements {
  Forest forest;
  int64_t width, columns;
  const Element* padded;
  Element* packed;

  __device__ void operator()(int64_t index) const {
    const Cell cell(index, columns, 1);
    const int64_t row = forest.ItemOf(cell.row) * width + forest.indices()[cell.row];
    packed[index] = padded[row * columns + cell.column];
  }
};

template <class Element>
struct UnpackElements {
  Forest forest;
  int64_t width, columns;
  const Element *packed, *padding_value;
  Element* padded;

  __device__ void operator()(int64_t index) const {
    const Cell cell(index, columns, 1);
    const int64_t row = forest.FindRow(cell.row / width, static_cast<int32_t>(cell.row % width));
    padded[index] = row < 0 ? *padding_value : packed[row * columns + cell.column];
  }
};

}  // namespace

void Execute(Gpu& gpu, const KeepRealRows& job) {
  WithElementOf(job.packed.dtype, [&](auto element) {
    using Element = decltype(element);
    ForEach(gpu, job.packed.rows * job.packed.columns,
            PackElements<Element>{job.forest, job.width, job.packed.columns,
                                  static_cast<const Element*>(job.padded.data),
                                  static_cast<Element*>(job.packed.data)});
  });
}

void Execute(Gpu& gpu, const RestorePadding& job) {
  WithElementOf(job.padded.dtype, [&](auto element) {
    using Element = decltype(element);
    ForEach(gpu, job.padded.rows * job.padded.columns,
            UnpackElements<Element>{job.forest, job.width, job.padded.columns,
                                    static_cast<const Element*>(job.packed.data),
                                    static_cast<const Element*>(job.padding_value),
                                    static_cast<Element*>(job.padded.data)});
  });
}

}  // namespace graft::cuda
