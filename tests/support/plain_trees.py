import numpy as np


def as_plain(tree):
    """All that a tree holds, spans too, as JSON can keep it."""
    arrays = {name: getattr(tree, name) for name in ("parents", "features", "spans")}
    lists = {name: None if array is None else array.tolist() for name, array in arrays.items()}
    return {"labels": list(tree.labels), **lists}


def named_fields(tree):
    """A tree's attributes and links, as JSON can keep them."""
    return {
        name: np.asarray(each).tolist() for name, each in {**tree.attributes, **tree.links}.items()
    }
