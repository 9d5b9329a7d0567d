"""Small trees for the tests of batching, and ways to look into batches."""

import numpy as np

from tf_graft import PAD, trees


def chain(size, feature=None):
    features = None if feature is None else np.full((size, 2), feature)
    return trees.Tree(["n"] * size, np.arange(size) - 1, features)


def random_trees(rng, count, largest=60, features=True):
    return [
        trees.Tree(
            rng.choice(list("abcdé"), size).tolist(),
            np.int32(rng.random(size) * np.arange(size)) - (np.arange(size) == 0),
            rng.normal(size=(size, 3)) if features else None,
        )
        for size in rng.integers(1, largest, count)
    ]


def sizes_in(parents):
    return np.count_nonzero(np.asarray(parents) != PAD, 1).tolist()


def targets_in(dataset):
    """An epoch's targets, in the order that they come."""
    return [target for batch in dataset.as_numpy_iterator() for target in batch[1].tolist()]


def assert_same_arrays(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def rich_trees(rng, count, largest=30):
    """Trees in any numbering, with an attribute of each kind and a link."""

    def parents(size):
        order, above = (
            rng.permutation(size),
            np.int32(rng.random(size) * np.arange(1, size + 1)) - 1,
        )
        return np.append(order, -1)[above][np.argsort(order)]

    return [
        trees.Tree(
            rng.choice(list("abcdé"), size).tolist(),
            parents(size),
            spans=rng.integers(1, 9, (size, 4)),
            attributes={
                "role": rng.choice(["left", "right", "\ud800"], size).tolist(),
                "count": rng.integers(5, size=size),
                "vector": rng.normal(size=(size, 2)),
            },
            links={"use": parents(size)},
        )
        for size in rng.integers(1, largest, count)
    ]
