"""Trees that 0.1.0 and 0.2.0 pickled name this module."""

from graft_trees.tree import Tree

__all__ = ["Tree"]
