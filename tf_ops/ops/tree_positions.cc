#include "tf_ops/ops/schema.h"

// Uses only the shape of `nodes`. Gives one number for each node, and 0 for the padding.
GRAFT_OP("GraftTreePositions")
    .Input("nodes: T")
    .GRAFT_TREE_INPUTS()
    .Attr("kind: {'depth', 'height', 'rank', 'index'}")
    .Output("positions: int32");
