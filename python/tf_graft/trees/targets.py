"""Arranges a batch's targets and weights as Keras matches them to a model's outputs."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import tensorflow as tf

# The `targets` and `weights` of a batch's trees, or of its nodes. Either may be missing.
Values = dict[str, Any]


class Supervision(NamedTuple):
    """The arguments of `to_dataset` that follow the inputs: values, or a corpus's columns."""

    targets: Any
    node_targets: Any
    sample_weight: Any

    def check(self, trees: int) -> None:
        if trees > 1 and self.node_targets is not None:
            raise ValueError(f"node_targets needs examples of one tree, but these have {trees}")
        if self.sample_weight is not None and self.targets is None and self.node_targets is None:
            raise ValueError("sample_weight needs targets or node_targets")
        if isinstance(self.sample_weight, Mapping):
            self._check_weight_names()

    def weights(self) -> Iterator[tuple[str | None, Any, bool]]:
        """Yields the weights with their target's name, if any, and whether it is one for nodes."""
        if isinstance(self.sample_weight, Mapping):
            names = self.node_targets if isinstance(self.node_targets, dict) else ()
            yield from ((name, each, name in names) for name, each in self.sample_weight.items())
        elif self.sample_weight is not None:
            yield None, self.sample_weight, self.node_targets is not None

    def _check_weight_names(self) -> None:
        names = [name for each in self[:2] if isinstance(each, dict) for name in each]
        if not names:
            raise TypeError("sample_weight can be a dict only if targets or node_targets is one")
        for name in self.sample_weight:
            if name not in names:
                raise ValueError(f"sample_weight has {name!r}, but the targets are {names}")


def add_weights(values: Values, name: str | None, weights: Any) -> None:
    values["weights"] = weights if name is None else values.get("weights", {}) | {name: weights}


def for_trees(trees: Values) -> tuple[Any, ...]:
    """Returns what follows the inputs in a batch without node targets."""
    if "weights" not in trees:
        return tuple(trees.values())
    if isinstance(trees["weights"], dict):
        return trees["targets"], _weights(trees["targets"], lambda name: _named(trees, name))
    return trees["targets"], _named(trees, None)


def for_nodes(trees: Values, nodes: Values, owners: tf.Tensor) -> tuple[Any, ...]:
    """Returns what follows the inputs in a batch with node targets.

    Args:
        trees: What there is for each tree.
        nodes: What there is for each real node.
        owners: Each node's tree.
    """

    def node_weights(name: str | None) -> tf.Tensor | None:
        own, inherited = _named(nodes, name), _named(trees, name)
        return own if inherited is None else tf.gather(inherited, owners)

    columns = tf.nest.map_structure(_at_least_a_column, nodes["targets"])
    targets = _outputs(trees.get("targets"), columns)
    if "weights" not in trees | nodes:
        return (targets,)
    tree_weights = _weights(trees.get("targets"), lambda name: _named(trees, name))
    return targets, _outputs(tree_weights, _weights(columns, node_weights))


def _at_least_a_column(rows: tf.Tensor) -> tf.Tensor:
    return rows[:, None] if rows.shape.rank == 1 else rows


def _named(values: Values, name: str | None) -> tf.Tensor | None:
    weights = values.get("weights")
    weights = weights.get(name) if isinstance(weights, dict) else weights
    return None if weights is None else tf.cast(weights, tf.float32)


def _weights(targets: Any, find: Callable[[str | None], Any], name: str | None = None) -> Any:
    """Gives each target the weights that `find` has under its name, or else ones."""
    if targets is None:
        return None
    if isinstance(targets, dict) and name is None:
        return {key: _weights(each, find, key) for key, each in targets.items()}
    found = find(name)
    return tf.nest.map_structure(
        lambda each: tf.ones(tf.shape(each)[:1]) if found is None else found, targets
    )


def _outputs(first: Any, second: Any) -> Any:
    """Joins two groups of a model's outputs, of which the first may be `None`."""
    if first is None:
        return second
    if isinstance(first, dict) and isinstance(second, dict):
        if shared := first.keys() & second.keys():
            raise ValueError(f"targets and node_targets both have {min(shared)!r}")
        return first | second
    return tuple(
        output for each in (first, second) for output in (each if type(each) is tuple else [each])
    )
