"""Corpora that other engines write, and corpora on a remote file system."""

import io
import pickle
import tracemalloc

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from graft_trees.corpus import downloads, shard_writer, shards
from support.batches import targets_in
from tf_graft import trees

TREE = trees.Tree("ab", [-1, 0], [[0], [1]])
ROW = pa.table({"tree": trees.to_arrow([TREE])})


def as_spark_writes(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(ROW, folder / name)
    (folder / "_SUCCESS").touch()


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["3", "-7"], [-7, 3]),
        (["0.5", "2.0"], [0.5, 2.0]),
        (["007", "7"], ["007", "7"]),
        (["false", "true"], [False, True]),
        (["0.5", "1.0E-4"], [0.5, 0.0001]),
        (["a%2Fb%3D", "__HIVE_DEFAULT_PARTITION__"], [None, "a/b="]),
    ],
)
def test_partition_folders_are_columns(tmp_path, texts, values):
    as_spark_writes(tmp_path, *(f"_y={x}/z=1/part" for x in texts), "_temporary/a", ".a.crc")
    corpus = trees.read_corpus(tmp_path)
    assert list(corpus.rows(["_y"])) == [{"_y": each} for each in values]
    assert list(corpus) == [TREE] * 2
    assert targets_in(trees.to_dataset(corpus, "z", seed=0)) == [1, 1]


def test_an_unlisted_folder_is_noticed_unless_it_is_a_corpus(tmp_path):
    trees.write_corpus(tmp_path, [{"tree": TREE}])
    as_spark_writes(tmp_path / "more", "y=7/a.parquet")
    assert len(trees.read_corpus(tmp_path)) == 1
    (tmp_path / "more/_SUCCESS").unlink()
    with pytest.raises(ValueError, match=r"more/y=7/a\.parquet is not part"):
        trees.read_corpus(tmp_path)


def test_attributes_in_a_map_are_refused(tmp_path):
    kind = pa.map_(pa.string(), pa.list_(pa.string()))
    fields = {"labels": [["a"]], "parents": [[-1]], "attributes": pa.array([[("x", [""])]], kind)}
    as_spark_writes(tmp_path)
    pq.write_table(pa.table({"tree": pa.table(fields).to_struct_array()}), tmp_path / "a.parquet")
    with pytest.raises(ValueError, match="attributes must be a struct"):
        trees.read_corpus(tmp_path)


def test_to_arrow(tmp_path):
    (function,) = trees.Reader("python", "full").functions("def f(x): return x")
    column = trees.to_arrow([None, function, trees.Tree([], [])])
    assert column.is_valid().to_pylist() == [False, True, True]
    as_spark_writes(tmp_path)
    pq.write_table(pa.table({"tree": column.drop_null()}), tmp_path / "a.parquet")
    assert list(trees.read_corpus(tmp_path)) == [function.tree, trees.Tree([], [])]
    plain = trees.from_brackets("(a b)")
    assert trees.to_arrow([]).type == trees.to_arrow([None]).type == trees.to_arrow([plain]).type
    with pytest.raises(ValueError, match=r"trees\[0\] has no 'field', but trees\[1\]"):
        trees.to_arrow([plain, function])
    with pytest.raises(TypeError, match=r"trees\[0\] must be a Tree"):
        trees.to_arrow([ValueError()])


def test_a_replaced_corpus_says_so(tmp_path):
    trees.write_corpus(tmp_path, [{"tree": TREE}])
    corpus = trees.read_corpus(tmp_path)
    trees.write_corpus(tmp_path, [{"tree": TREE}])
    with pytest.raises(ValueError, match="call read_corpus again"):
        list(corpus)


def test_large_values_end_a_row_group(tmp_path):
    tracemalloc.start()
    try:
        trees.write_corpus(tmp_path, ({"tree": TREE, "x": np.zeros(2**14)} for _ in range(500)))
        assert tracemalloc.get_traced_memory()[1] < 2**25
    finally:
        tracemalloc.stop()


def test_epochs_begin_at_different_places_of_one_row_group(tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "VALUES_PER_BLOCK", 100)
    as_spark_writes(tmp_path)
    table = pa.table({"tree": trees.to_arrow([TREE] * 1600), "id": range(1600)})
    pq.write_table(table, tmp_path / "a.parquet")
    data = trees.to_dataset(trees.read_corpus(tmp_path, buffer_bytes=500), "id", seed=0)
    assert len({targets_in(data.take(1))[0] // 400 for _ in range(8)}) > 2


class Store(MemoryFileSystem):
    """Notes the size of each read."""

    cachable = False

    def __init__(self):
        super().__init__()
        self.store, self.pseudo_dirs, self.reads = {}, [""], []

    def _open(self, path, mode="rb", **options):
        file = super()._open(path, mode, **options)
        return _Counted(file.getvalue(), self.reads) if mode == "rb" else file


class _Counted(io.BytesIO):
    def __init__(self, contents, reads):
        super().__init__(contents)
        self._reads = reads

    def read(self, size=-1):
        self._reads.append(len(data := super().read(size)))
        return data


@pytest.fixture
def remote(rng, monkeypatch):
    """About 5 MB in 3 shards of 16 row groups."""
    monkeypatch.setattr(shard_writer, "NODES_PER_GROUP", 2**12)
    monkeypatch.setattr(shard_writer, "GROUPS_PER_SHARD", 16)
    store, parents = Store(), np.arange(512) - 1
    made = (trees.Tree("a" * 512, parents, rng.normal(size=(512, 6))) for _ in range(384))
    rows = ({"tree": tree, "id": index} for index, tree in enumerate(made))
    trees.write_corpus("/runs[1]/c", rows, filesystem=store)
    store.reads.clear()
    return store, sum(each.size for each in store.store.values())


@pytest.mark.parametrize("has_checksums", [True, False])
def test_a_first_epoch_takes_few_requests(remote, has_checksums):
    store, size = remote
    if not has_checksums:
        store.rm_file("/runs[1]/c/_corpus.json")
        store.pipe_file("/runs[1]/c/_SUCCESS", b"")
    corpus = trees.read_corpus("/runs[1]/c", filesystem=store)
    assert sorted(targets_in(trees.to_dataset(corpus, "id", seed=0))) == list(range(384))
    assert len(store.reads) <= 1 + 3 * 2
    assert size <= sum(store.reads) < 1.2 * size


def test_an_epoch_reads_once_what_is_too_large_to_keep(remote, monkeypatch):
    store, size = remote
    for module, name, value in [
        (downloads, "EXTENT_BYTES", 2**19),
        (downloads, "EXTENTS_KEPT", 2),
        (shards, "LANES", 2),
    ]:
        monkeypatch.setattr(module, name, value)
    corpus = trees.read_corpus("/runs[1]/c", filesystem=store)
    parts = [trees.to_dataset(corpus, "id", seed=0, shard=(index, 2)) for index in range(2)]
    store.reads.clear()
    assert sorted(each for part in parts for each in targets_in(part)) == list(range(384))
    assert 0.7 * size < sum(store.reads) < 1.2 * size


@pytest.mark.parametrize("has_checksums", [True, False])
def test_counting_the_batches_of_a_large_corpus_fetches_little(rng, monkeypatch, has_checksums):
    monkeypatch.setattr(shard_writer, "NODES_PER_GROUP", 2**14)
    monkeypatch.setattr(downloads, "EXTENT_BYTES", 2**20)
    monkeypatch.setattr(downloads, "EXTENTS_KEPT", 2)
    store, parents = Store(), np.arange(512) - 1
    made = (trees.Tree("a" * 512, parents, rng.normal(size=(512, 12))) for _ in range(128))
    trees.write_corpus("/c", ({"tree": x, "id": n} for n, x in enumerate(made)), filesystem=store)
    if not has_checksums:
        store.rm_file("/c/_corpus.json")
        store.pipe_file("/c/_SUCCESS", b"")
    corpus = trees.read_corpus("/c", filesystem=store)
    store.reads.clear()
    part = trees.to_dataset(corpus, "id", seed=0, shard=(0, 2))
    assert [row["id"] for row in corpus.rows(["id"])] == list(range(128))
    assert sum(store.reads) < 0.6 * sum(each.size for each in store.store.values())
    assert len(targets_in(part)) == 64


def test_damage_in_a_remote_shard_is_named(remote):
    store, _ = remote
    name = min(each for each in store.store if each.endswith(".parquet"))
    store.store[name].getbuffer()[70_000] ^= 1
    with pytest.raises(ValueError, match=r"00000\.parquet: .* bytes 65536 to 131071"):
        list(trees.read_corpus("/runs[1]/c", filesystem=store))


def test_a_store_that_cannot_rename_is_refused_before_any_row_is_taken():
    class Flat(Store):
        def mv(self, *paths, **options):
            raise NotImplementedError("no hierarchical namespace")

    store, rows = Flat(), iter([{"tree": TREE}])
    with pytest.raises(OSError, match="rename fails there: no hierarchical"):
        trees.write_corpus("/c", rows, filesystem=store)
    assert (store.store, len(list(rows))) == ({}, 1)


def test_a_corpus_can_be_pickled(tmp_path):
    trees.write_corpus(tmp_path, [{"tree": TREE}])
    assert list(pickle.loads(pickle.dumps(trees.read_corpus(tmp_path)))) == [TREE]
