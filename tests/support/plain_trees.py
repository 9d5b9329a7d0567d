def as_plain(tree):
    """All that a tree holds, spans too, as JSON can keep it."""
    arrays = {name: getattr(tree, name) for name in ("parents", "features", "spans")}
    lists = {name: None if array is None else array.tolist() for name, array in arrays.items()}
    return {"labels": list(tree.labels), **lists}
