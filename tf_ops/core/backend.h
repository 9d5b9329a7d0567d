// The arithmetic that a device provides. Operators have checked every argument by now.
//
// Per-node matrices have a row for each row of the forest, and per-item matrices one for each
// item. `filters` is [F * 3, U]. `winners` holds int32 indices within the item, or -1.
#pragma once

#include "tf_ops/core/forest.h"
#include "tf_ops/core/labels.h"
#include "tf_ops/core/positions.h"
#include "tf_ops/core/splice.h"
#include "tf_ops/core/tensor.h"
#include "tf_ops/core/window.h"

namespace graft {

struct Encoder {
  const Forest& forest;
  const Labels& labels;
  Window window;
  Matrix embeddings, filters;

  int64_t SlotOf(const Node* node) const { return labels.slots()[node - forest.nodes()]; }
};

class Backend {
 public:
  virtual ~Backend() = default;

  // The three ways to contract the trilinear form  sum(grad * TreeConv(nodes, filters)).
  virtual void TreeConv(const Forest& forest, const Window& window, const Matrix& nodes,
                        const Matrix& filters, const Matrix& output) = 0;
  virtual void TreeConvNodesGrad(const Forest& forest, const Window& window, const Matrix& grad,
                                 const Matrix& filters, const Matrix& nodes_grad) = 0;
  virtual void TreeConvFiltersGrad(const Forest& forest, const Window& window, const Matrix& nodes,
                                   const Matrix& grad, const Matrix& filters_grad) = 0;

  // Sums each item's real rows, or averages them; and the transpose of that.
  virtual void TreeSum(const Forest& forest, bool mean, const Matrix& nodes,
                       const Matrix& pooled) = 0;
  virtual void TreeSpread(const Forest& forest, bool mean, const Matrix& pooled,
                          const Matrix& nodes) = 0;

  // Finds each item's maxima; reads the entries that won; and the transpose of that.
  virtual void TreeMax(const Forest& forest, const Matrix& nodes, const Matrix& pooled,
                       int32_t* winners) = 0;
  virtual void TreeTake(const Forest& forest, const int32_t* winners, const Matrix& nodes,
                        const Matrix& pooled) = 0;
  virtual void TreePut(const Forest& forest, const int32_t* winners, const Matrix& pooled,
                       const Matrix& nodes) = 0;

  // `rows_grad` has a row for each label slot, then maybe some to zero. Either gradient may be
  // empty, and is then not computed.
  virtual void TreeEncode(const Encoder& encoder, const Matrix& pooled, int32_t* winners) = 0;
  virtual void TreeEncodeGrad(const Encoder& encoder, const int32_t* winners, const Matrix& grad,
                              const Matrix& rows_grad, const Matrix& filters_grad) = 0;

  // `output` may be x itself.
  virtual void AddPositions(const Positions& positions, const Matrix& x, const Matrix& output) = 0;

  // Nothing is empty. `product` may be x or y, and one gradient may be `grad`; a null one is
  // skipped.
  virtual void Multiply(const Tensor& x, const Tensor& y, const Tensor& product) = 0;
  virtual void MultiplyBackprop(const Tensor& x, const Tensor& y, const Tensor& grad, void* x_grad,
                                void* y_grad) = 0;

  // The plan is in bytes, and not empty.
  virtual void Paste(const Splice& plan, const Tensors& inputs, void* output) = 0;

  // `source` may be freed on return.
  virtual void CopyFromHost(const void* source, const Matrix& target) = 0;
};

// What each backend declares, and defines in the file named after the op.
#define GRAFT_BACKEND_OVERRIDES                                                                    \
  void TreeConv(const Forest&, const Window&, const Matrix&, const Matrix&, const Matrix&)         \
      override;                                                                                    \
  void TreeConvNodesGrad(const Forest&, const Window&, const Matrix&, const Matrix&,               \
                         const Matrix&) override;                                                  \
  void TreeConvFiltersGrad(const Forest&, const Window&, const Matrix&, const Matrix&,             \
                           const Matrix&) override;                                                \
  void TreeSum(const Forest&, bool, const Matrix&, const Matrix&) override;                        \
  void TreeSpread(const Forest&, bool, const Matrix&, const Matrix&) override;                     \
  void TreeMax(const Forest&, const Matrix&, const Matrix&, int32_t*) override;                    \
  void TreeTake(const Forest&, const int32_t*, const Matrix&, const Matrix&) override;             \
  void TreePut(const Forest&, const int32_t*, const Matrix&, const Matrix&) override;              \
  void TreeEncode(const Encoder&, const Matrix&, int32_t*) override;                               \
  void TreeEncodeGrad(const Encoder&, const int32_t*, const Matrix&, const Matrix&, const Matrix&) \
      override;                                                                                    \
  void AddPositions(const Positions&, const Matrix&, const Matrix&) override;                      \
  void Multiply(const Tensor&, const Tensor&, const Tensor&) override;                             \
  void MultiplyBackprop(const Tensor&, const Tensor&, const Tensor&, void*, void*) override;       \
  void Paste(const Splice&, const Tensors&, void*) override

}  // namespace graft
