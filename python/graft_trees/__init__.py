"""Trees, and the way to them from source text, without TensorFlow.

`tf_graft.trees` offers the same objects, and adds `vocabulary` and `to_dataset`.
"""

from graft_trees.batching import batch
from graft_trees.corpus.corpus import read_corpus, to_arrow, write_corpus
from graft_trees.drawing import draw, importance
from graft_trees.function import Function
from graft_trees.parents import PAD, ROOT
from graft_trees.readers.brackets import from_brackets, read_brackets
from graft_trees.readers.conllu import read_conllu
from graft_trees.readers.grammars import from_tree_sitter
from graft_trees.readers.nested import from_nested
from graft_trees.readers.plans import from_explain
from graft_trees.readers.python_source import from_python
from graft_trees.readers.reader import Reader
from graft_trees.readers.sentiment import read_sentiment
from graft_trees.serving.onnx_predictor import OnnxPredictor
from graft_trees.spec.spec import Spec
from graft_trees.splitting import split
from graft_trees.tree import Tree

__all__ = [
    "PAD",
    "ROOT",
    "Function",
    "OnnxPredictor",
    "Reader",
    "Spec",
    "Tree",
    "batch",
    "draw",
    "from_brackets",
    "from_explain",
    "from_nested",
    "from_python",
    "from_tree_sitter",
    "importance",
    "read_brackets",
    "read_conllu",
    "read_corpus",
    "read_sentiment",
    "split",
    "to_arrow",
    "write_corpus",
]
