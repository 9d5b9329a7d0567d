// The table from which the CPU, GPU and XLA kernels are registered.
#pragma once

#define GRAFT_HOST_TREES .HostMemory("tree").HostMemory("row_splits").HostMemory("mask")
#define GRAFT_HOST_POSITIONS .HostMemory("start_index").HostMemory("scale").HostMemory("base")

// An op's name, its lowering to XLA, and what a GPU kernel keeps on the host. That must agree with
// the operator's ReadsOnHost.
#define GRAFT_FOR_EACH_OP(use)                                                          \
  use("GraftTreeConv", LowerToCustomCall, GRAFT_HOST_TREES);                            \
  use("GraftTreeConvNodesGrad", LowerToCustomCall, GRAFT_HOST_TREES);                   \
  use("GraftTreeConvFiltersGrad", LowerToCustomCall, GRAFT_HOST_TREES);                 \
  use("GraftTreePool", LowerToCustomCall, GRAFT_HOST_TREES);                            \
  use("GraftTreePoolGrad", LowerToCustomCall, GRAFT_HOST_TREES);                        \
  use("GraftTreePoolGradGrad", LowerToCustomCall, GRAFT_HOST_TREES);                    \
  use("GraftTreeEncode", LowerToCustomCall, GRAFT_HOST_TREES.HostMemory("labels"));     \
  use("GraftTreeEncodeGrad", LowerToCustomCall, GRAFT_HOST_TREES.HostMemory("labels")); \
  use("GraftPositionalEncoding", LowerPositionalEncoding, GRAFT_HOST_POSITIONS);        \
  use("GraftMultiply", LowerMultiply, );                                                \
  use("GraftMultiplyBackprop", LowerMultiplyBackprop, );                                \
  use("GraftTTPad", LowerTTPad, .HostMemory("length"));                                 \
  use("GraftTTUnpad", LowerSplice, .HostMemory("length"));                              \
  use("GraftTTUnpadGrad", LowerSplice, );                                               \
  use("GraftMerge", LowerSplice, );                                                     \
  use("GraftMergeGrad", LowerSplice, )
