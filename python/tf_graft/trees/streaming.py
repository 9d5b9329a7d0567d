"""Makes a dataset of a corpus, which is read one buffer at a time."""

from collections.abc import Callable, Iterator

import numpy as np
import tensorflow as tf

from graft_trees.corpus.blocks import Block
from graft_trees.corpus.corpus import Corpus
from graft_trees.corpus.shards import Group
from tf_graft.trees import pipeline
from tf_graft.trees.corpus_pools import CorpusPools
from tf_graft.trees.dealing import Dealing, Plan, Sizes, are_giants, common_count
from tf_graft.trees.pools import Pool


def dataset_of(
    corpus: Corpus, pools: CorpusPools, dealing: Dealing, shard: tuple[int, int]
) -> tf.data.Dataset:
    index, count = shard
    parts = [_Part(corpus, pools, dealing, (each, count)) for each in range(count)]
    total = None
    if count > 1 or not dealing.max_nodes:
        batches = [part.count_batches() for part in parts]
        total = common_count([part.rows for part in parts], batches)
        for part, own in zip(parts, batches, strict=True):
            part.batches, part.splits = own, total - own
    if dealing.needs_nodes:
        for part in parts:
            part.check_plans()
    dataset = pipeline.from_pools(parts[index].pools, pools.sample, pools.layout, dealing)
    if total is None:
        return dataset
    return dataset.apply(tf.data.experimental.assert_cardinality(total))


class _Part:
    """The rows that one worker reads.

    Attributes:
        batches: How many batches it has by itself, if that has been counted.
        splits: How many more it must make, to keep step with the other parts.
    """

    def __init__(
        self, corpus: Corpus, pools: CorpusPools, dealing: Dealing, shard: tuple[int, int]
    ) -> None:
        self._corpus, self._pools, self._dealing = corpus, pools, dealing
        self._groups = _groups_of_part(corpus.shards.groups, *shard)
        self.rows = sum(group.stop - group.start for group in self._groups)
        self.batches = self.splits = 0
        self._may_have_empty_trees = corpus.shards.may_have_empty_trees

    def count_batches(self) -> int:
        count, self._may_have_empty_trees = 0, False
        for sizes in self._sizes():
            count += self._dealing.count(sizes)
            self._may_have_empty_trees |= not np.all(sizes)
        return count

    def check_plans(self) -> None:
        """Raises now what planning an epoch would raise later."""
        plan = self._planner()
        for sizes in self._sizes() if self._may_have_empty_trees else ():
            plan(sizes)

    def pools(self, random: np.random.Generator) -> Iterator[tuple[Pool, Plan]]:
        plan = self._planner()
        for pool in map(self._pools.pool, self._buffers(self._pools.columns, random)):
            yield pool, plan([pool["sizes"][member] for member in self._pools.layout.trees])

    def _planner(self) -> Callable[[Sizes], Plan]:
        """Returns a function that plans an epoch's buffers in turn, and spreads the splits."""
        splits, room = self.splits, self.rows - self.batches

        def plan(sizes: Sizes) -> Plan:
            nonlocal splits, room
            if not splits:
                return self._dealing.plan(sizes)
            own_room = len(sizes[0]) - self._dealing.count(sizes)
            own_splits = -(-splits * own_room // room)
            splits, room = splits - own_splits, room - own_room
            return self._dealing.plan(sizes, own_splits)

        return plan

    def _sizes(self) -> Iterator[Sizes]:
        """Reads only what tells the sizes, into the buffers that an epoch would fill."""
        return map(
            self._sizes_in, self._buffers(self._pools.size_columns, np.random.default_rng(0))
        )

    def _sizes_in(self, blocks: list[Block]) -> Sizes:
        names = self._corpus.tree_columns
        return [np.concatenate([block.sizes(name) for block in blocks]) for name in names]

    def _buffers(self, columns: list[str], random: np.random.Generator) -> Iterator[list[Block]]:
        """Every buffer but the last holds whole batches, unless `max_nodes` cuts them short.

        Giant trees go alone and do not count, so an epoch is as long wherever they fall.
        """
        buffer: list[Block] = []
        rows = size = 0
        for block in self._blocks(columns, random):
            is_giant = are_giants(self._sizes_in([block]))
            ordinary = np.flatnonzero(~is_giant)
            if is_giant.any() and not self._dealing.shuffle:  # In order, a giant ends a batch.
                rows, ordinary = 0, ordinary[ordinary > np.flatnonzero(is_giant)[-1]]
            rows, size = rows + len(ordinary), size + self._pools.bytes_in(block)
            spare = rows % self._dealing.batch_size
            if size >= self._corpus.buffer_bytes and spare < max(len(ordinary), 1):
                cut = int(ordinary[-spare]) if spare else len(block)
                head, block = block.part(0, cut), block.part(cut, len(block))
                yield [*buffer, head]
                buffer, rows, size = [], spare, 0
            if len(block):
                buffer.append(block)
        if buffer:
            yield buffer

    def _blocks(self, columns: list[str], random: np.random.Generator) -> Iterator[Block]:
        if not self._dealing.shuffle:
            return self._corpus.shards.blocks(columns, self._groups)
        if self._dealing.max_nodes:
            # The number of batches then depends on which trees share a buffer. It must be the same
            # in every epoch, and the other workers must be able to work it out.
            random = np.random.default_rng(0)
        return self._corpus.shards.mixed_blocks(columns, self._groups, random)


def _groups_of_part(groups: list[Group], index: int, count: int) -> list[Group]:
    """Row groups go to the parts in turn, and some are split so that all get equally many rows.

    Remote groups that are downloaded together go to one part together.
    """
    units: dict[object, int] = {}
    turns = [units.setdefault(each.extent or each, len(units)) % count for each in groups]
    total = sum(group.stop for group in groups)
    first, last = total * index // count, total * (index + 1) // count
    kept, done = {}, 0
    for place in sorted(range(len(groups)), key=turns.__getitem__):
        group = groups[place]
        start, stop = max(first - done, 0), min(last - done, group.stop)
        if start < stop:
            kept[place] = group._replace(start=start, stop=stop)
        done += group.stop
    return [kept[place] for place in sorted(kept)]
