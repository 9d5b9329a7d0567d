#include "tf_ops/ops/schema.h"

// Each of `values` holds a packed tensor's bytes. `firsts` is the packed row that each shared row
// is taken from. The forest and the other three outputs, in this order, are a shared forest.
GRAFT_OP("GraftShare")
    .Input("values: num_values * uint8")
    .Input("layout: int32")
    .Input("forest: int64")
    .Attr("num_values: int >= 1")
    .Output("firsts: int64")
    .Output("trimmed: int64")
    .Output("whole: int64")
    .Output("starts: int64");

#define GRAFT_SHARED_FOREST() \
  Input("layout: int32").Input("forest: num_forests * int64").Attr("num_forests: int")

GRAFT_OP("GraftUnshare")
    .Input("rows: T")
    .GRAFT_SHARED_FOREST()
    .Attr("T: {bool, " GRAFT_NUMERIC_TYPES "}")
    .Output("nodes: T");

GRAFT_OP("GraftUnshareGrad")
    .Input("grad: T")
    .GRAFT_SHARED_FOREST()
    .Attr("T: {" GRAFT_FLOAT_TYPES "}")
    .Output("rows_grad: T");

// `weights` is [M, H], `rows` is [S, H, W], and `pooled` is [B, H, W].
#define GRAFT_WEIGHTED_POOL(first, second, result) \
  Input(first ": T")                               \
      .Input(second ": T")                         \
      .GRAFT_SHARED_FOREST()                       \
      .Attr("T: {float, double}")                  \
      .Output(result ": T")

GRAFT_OP("GraftWeightedPool").GRAFT_WEIGHTED_POOL("weights", "rows", "pooled");
GRAFT_OP("GraftWeightedPoolRowsGrad").GRAFT_WEIGHTED_POOL("weights", "pooled", "rows");
GRAFT_OP("GraftWeightedPoolWeightsGrad").GRAFT_WEIGHTED_POOL("rows", "pooled", "weights");
