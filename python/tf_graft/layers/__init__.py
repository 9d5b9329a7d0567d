"""The ops as Keras 3 layers."""

from tf_graft.layers.broadcast_multiply import BroadcastMultiply
from tf_graft.layers.embed_nodes import EmbedNodes
from tf_graft.layers.other_forests import ChainNodes, KeepNodes
from tf_graft.layers.outline import Outline
from tf_graft.layers.pack import Pack, PackLinks, Unpack
from tf_graft.layers.per_node import PerNode
from tf_graft.layers.positional_encoding import PositionalEncoding
from tf_graft.layers.sequence_merge import SequenceMerge
from tf_graft.layers.share import Share, Unshare
from tf_graft.layers.tree_aggregate import TreeAggregate
from tf_graft.layers.tree_attention_pool import TreeAttentionPool
from tf_graft.layers.tree_broadcast import TreeBroadcast
from tf_graft.layers.tree_conv import TreeConv
from tf_graft.layers.tree_encoder import TreeEncoder
from tf_graft.layers.tree_graph_conv import TreeGraphConv
from tf_graft.layers.tree_lstm import TreeLSTM
from tf_graft.layers.tree_normalization import TreeNormalization
from tf_graft.layers.tree_pool import TreePool
from tf_graft.layers.tree_positions import TreePositions
from tf_graft.layers.tree_rnn import TreeRNN
from tf_graft.layers.tree_softmax import TreeSoftmax
from tf_graft.layers.tt_pad import TTPad, TTUnpad

__all__ = [
    "BroadcastMultiply",
    "ChainNodes",
    "EmbedNodes",
    "KeepNodes",
    "Outline",
    "Pack",
    "PackLinks",
    "PerNode",
    "PositionalEncoding",
    "SequenceMerge",
    "Share",
    "TTPad",
    "TTUnpad",
    "TreeAggregate",
    "TreeAttentionPool",
    "TreeBroadcast",
    "TreeConv",
    "TreeEncoder",
    "TreeGraphConv",
    "TreeLSTM",
    "TreeNormalization",
    "TreePool",
    "TreePositions",
    "TreeRNN",
    "TreeSoftmax",
    "Unpack",
    "Unshare",
]
