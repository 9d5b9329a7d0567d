"""Native TensorFlow ops and Keras layers for trees, and four more from other frameworks."""

import importlib.util
from types import ModuleType

if not importlib.util.find_spec("tensorflow"):
    raise ImportError(
        "tf_graft needs TensorFlow and its op library, which an install with NATIVE=0 leaves out. "
        "`import graft_trees` reads trees and serves ONNX files without them. To train, install "
        "tf-graft again without NATIVE=0: pip install --no-cache-dir --force-reinstall SOURCE"
    )

from graft_trees.parents import PAD, ROOT
from tf_graft import trees
from tf_graft.exporting.saved_model import export
from tf_graft.installation import has_cuda, library_path, simd_level, simd_levels
from tf_graft.merge_parameter import MergeParameter
from tf_graft.ops.merge import merge
from tf_graft.ops.multiply import multiply, multiply_backprop
from tf_graft.ops.pack import pack, unpack
from tf_graft.ops.pack_links import pack_links
from tf_graft.ops.positional_encoding import positional_encoding
from tf_graft.ops.share import share, unshare
from tf_graft.ops.tree_aggregate import tree_aggregate
from tf_graft.ops.tree_broadcast import tree_broadcast
from tf_graft.ops.tree_conv import tree_conv
from tf_graft.ops.tree_encode import tree_encode
from tf_graft.ops.tree_graph_conv import tree_graph_conv
from tf_graft.ops.tree_lstm import tree_lstm
from tf_graft.ops.tree_normalize import tree_normalize
from tf_graft.ops.tree_pool import tree_pool
from tf_graft.ops.tree_positions import tree_positions
from tf_graft.ops.tree_softmax import tree_softmax
from tf_graft.ops.tt_pad import tt_pad, tt_unpad
from tf_graft.predictor import Predictor
from tf_graft.training import fit

# Importing these registers them with Keras, which loading a saved model needs. The functions work
# without Keras.
if importlib.util.find_spec("keras"):
    from tf_graft import layers, optimizers
    from tf_graft.layers import sum_terms as _sum_terms  # noqa: F401
    from tf_graft.trees import inputs as _inputs  # noqa: F401
    from tf_graft.trees import lookup as _lookup  # noqa: F401
    from tf_graft.trees import reader as _reader  # noqa: F401

__version__ = "0.3.0"
__all__ = [
    "PAD",
    "ROOT",
    "MergeParameter",
    "Predictor",
    "export",
    "fit",
    "has_cuda",
    "layers",
    "library_path",
    "merge",
    "multiply",
    "multiply_backprop",
    "optimizers",
    "pack",
    "pack_links",
    "positional_encoding",
    "share",
    "simd_level",
    "simd_levels",
    "tree_aggregate",
    "tree_broadcast",
    "tree_conv",
    "tree_encode",
    "tree_graph_conv",
    "tree_lstm",
    "tree_normalize",
    "tree_pool",
    "tree_positions",
    "tree_softmax",
    "trees",
    "tt_pad",
    "tt_unpad",
    "unpack",
    "unshare",
]


def __getattr__(name: str) -> ModuleType:
    if name in ("estimators", "layers", "optimizers"):
        return importlib.import_module(f"tf_graft.{name}")
    raise AttributeError(f"module 'tf_graft' has no attribute {name!r}")
