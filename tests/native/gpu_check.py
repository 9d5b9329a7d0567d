"""Checks the CUDA core on a real GPU, then times it against PyTorch. Needs no TensorFlow."""

import argparse
import itertools
import os
import re
import shutil
import sys
import time
from pathlib import Path

import numpy as np
import torch

sys.path.insert(0, str(Path(__file__).parents[1]))

from check import check_all, check_gpu_variants
from specs.merge import ZERO_FIELDS
from support.packed_forest import NODE
from support.paths import PROJECT
from support.runner import Runner
from support.training_step import Step, syntax_trees

ASTS = PROJECT / "benchmarks/python_asts.npz"
REPEATS = 20
STEP_TREES = 128, 31 * 256


def torch_seconds(function):
    function()
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(REPEATS):
        function()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / REPEATS


def report(title, ratio, target, unit):
    print(f"{title:34}{ratio:7.2f} {unit} (target {target})")
    return ratio >= target


def time_tensor_ops(run, rng):
    x = rng.standard_normal((64, 1000, 1024), "float32")
    source = torch.from_numpy(x).cuda()
    target = torch.empty_like(source)
    copy_rate = 2 * x.nbytes / torch_seconds(lambda: target.copy_(source))
    types = {"T": "float", "Ty": "float", "want_x": True, "want_y": True}
    halves = ZERO_FIELDS | {"copy_dim1": 500, "copy_dim2": 500, "dst_start_idx2": 500}
    positions = {"x": x, "start_index": 0, "scale": 32.0, "base": 1e4}
    gradients = {"x_grad": "f4", "y_grad": "f4"}
    # How many times the size of x each one moves.
    cases = [
        (2, "PositionalEncoding", positions, {"output": "f4"}, {"formula": "mycaffe"}),
        (2, "Multiply", {"x": x, "y": x[0, 0]}, {"product": "f4"}, types),
        (3, "MultiplyBackprop", {"x": x, "y": x[0, 0], "grad": x}, gradients, types),
        (3, "MultiplyBackprop", {"x": x, "y": x[..., :1], "grad": x}, gradients, types),
        (2.024, "TTPad", {"x": x}, {"padded": "f4", "length": "i8"}, {"scale": 64, "axis": 1}),
        (2, "Merge", {"x1": x, "x2": x}, {"merged": "f4"}, halves),
    ]
    for passes, name, inputs, outputs, attributes in cases:
        run(name, inputs, outputs, REPEATS, **attributes)
        yield report(name, passes * x.nbytes / run.seconds / copy_rate, 0.8, "of copy bandwidth")


def patch_matrix(parents):
    """The [3 N, N] matrix of Paddle's weights at depth 2, for parents in preorder."""
    count, children = len(parents), np.flatnonzero(parents >= 0)
    children = children[np.argsort(parents[children], kind="stable")]
    tops = parents[children]
    last = np.bincount(tops)[tops] - 1
    left = 0.5 * np.where(
        last, (np.arange(len(tops)) - np.searchsorted(tops, tops)) / np.maximum(last, 1), 0.5
    )
    rows = np.concatenate([3 * tops, 3 * tops + 1, 3 * tops + 2, 3 * np.arange(count) + 2])
    columns = np.concatenate([children] * 3 + [np.arange(count)])
    values = np.concatenate([left, 0.5 * (1 - left), np.full(len(tops), 0.5), np.ones(count)])
    return torch.sparse_coo_tensor(
        np.stack([rows, columns]), np.float32(values), (3 * count, count)
    )


def time_tree_ops(run, rng, width=128):
    data = np.load(ASTS)
    sizes, local, labels = (np.tile(data[name], 31) for name in ("sizes", "parents", "labels"))
    splits = np.concatenate([[0], np.cumsum(sizes)])
    parents = np.where(local >= 0, local + np.repeat(splits[:-1], sizes), -1)
    shapes = [
        (len(local), width),
        (width, 3, width),
        (labels.max() + 1, width),
        (len(sizes), width),
    ]
    arrays = nodes, filters, table, pooled_grad = [
        rng.standard_normal(s, "float32") for s in shapes
    ]
    trees = {"tree": local, "row_splits": [splits, splits]}
    settings = {"max_depth": 2, "weighting": "paddle", "tree_format": "parents"}
    settings |= {"want_embeddings": True, "want_filters": True}

    def ours(name, inputs, outputs):
        return run(name, inputs | trees, outputs, REPEATS, **settings), run.seconds

    # PyTorch gets its matrices ready made; our times include building and uploading the forest.
    matrix = patch_matrix(parents).coalesce()
    forward, backward = (each.coalesce().to_sparse_csr().cuda() for each in (matrix, matrix.t()))
    x, w, e, g = (torch.from_numpy(each).cuda() for each in arrays)
    w = w.permute(1, 0, 2).reshape(-1, width)
    ids = torch.from_numpy(labels).long().cuda()
    owners = torch.from_numpy(np.repeat(np.arange(len(sizes)), sizes)).cuda()

    def convolve(x):
        patches = (forward @ x).reshape(len(x), -1)
        return patches, patches @ w

    def backprop(patches, grad):
        return backward @ (grad @ w.T).reshape(-1, width), patches.T @ grad

    def encode():
        patches, output = convolve(e[ids])
        index = owners[:, None].expand_as(output)
        pooled = torch.empty_like(g).scatter_reduce_(0, index, output, "amax", include_self=False)
        nodes_grad, _ = backprop(patches, (output == pooled[owners]) * g[owners])
        return torch.zeros_like(e).index_add_(0, ids, nodes_grad)

    (output,), conv = ours("TreeConv", {"nodes": nodes, "filters": filters}, {"output": "f4"})
    patches, expected = convolve(x)
    tolerance = 2e-3 * np.abs(output).max()
    np.testing.assert_allclose(output, expected.cpu(), atol=tolerance, equal_nan=False)
    _, grads = ours("TreeConvNodesGrad", {"grad": nodes, "filters": filters}, {"nodes_grad": "f4"})
    grads += ours("TreeConvFiltersGrad", {"nodes": nodes, "grad": nodes}, {"filters_grad": "f4"})[1]
    learned = {"embeddings": table, "filters": filters}
    (_, winners), fused = ours(
        "TreeEncode", learned | {"labels": labels}, {"pooled": "f4", "winners": "i4"}
    )
    fused += ours(
        "TreeEncodeGrad",
        learned | {"winners": winners, "grad": pooled_grad, "labels": labels},
        {"indices": "i8", "rows_grad": "f4", "filters_grad": "f4"},
    )[1]
    unit = "times PyTorch"
    yield report("tree_conv forward", torch_seconds(lambda: convolve(x)) / conv, 2, unit)
    yield report("tree_conv backward", torch_seconds(lambda: backprop(patches, x)) / grads, 2, unit)
    yield report("tree_encode forward and backward", torch_seconds(encode) / fused, 10, unit)


def torch_step(step, parents):
    """The same step by autograd, with its sparse matrices and any sharing worked out beforehand."""
    real = parents >= -1
    owners, local = np.nonzero(real)[0], parents[real]
    matrix = patch_matrix(np.where(local >= 0, local + np.searchsorted(owners, owners), -1))
    rows, count = np.arange(len(local)), len(step.labels)
    if len(forest := step.trees["forest"]) > 1:
        rows = forest[2][: 4 * len(local)].view(NODE)["row"]
    # Only the first copy of a subtree computes its row.
    (targets, sources), values = matrix._indices().numpy(), matrix._values()
    kept = np.isin(targets // 3, np.unique(rows, return_index=True)[1])
    cells = np.stack([3 * rows[targets // 3] + targets % 3, rows[sources]])[:, kept]
    matrix = torch.sparse_coo_tensor(cells, values[kept], (3 * count, count))
    forward, backward = (each.coalesce().to_sparse_csr().cuda() for each in (matrix, matrix.t()))
    owners, members = torch.from_numpy(np.unique(np.stack([owners, rows]), axis=1)).cuda()
    nodes = torch.from_numpy(step.table[step.labels]).cuda()
    kernels = torch.from_numpy(step.filters).cuda().transpose(1, 2).flatten(1, 2)
    biases = torch.zeros_like(kernels[:, 0])
    weights = [each.requires_grad_() for each in (nodes, kernels, biases)]

    class Gather(torch.autograd.Function):
        forward = staticmethod(lambda _, x: forward @ x)
        backward = staticmethod(lambda _, grad: backward @ grad)

    def run():
        x = nodes
        for kernel, bias in zip(kernels, biases, strict=True):
            x = torch.addmm(bias, Gather.apply(x).reshape(count, -1), kernel).relu()
        x = x if len(members) == count else x[members]
        index = owners[:, None].expand_as(x)
        pooled = x.new_zeros(step.pooled.shape).scatter_reduce(0, index, x, "amax")
        torch.autograd.grad(pooled.sum(), weights)
        return pooled.detach()

    return run


def time_steps(run, width=128):
    """Ours is the sum of its ops' times, with packing, sharing and uploads, and so no overlap."""
    for count, shared in itertools.product(STEP_TREES, (False, True)):
        labels, parents = syntax_trees(count)
        ours = Step(run, labels, parents, width, shared=shared, repeats=REPEATS)
        theirs = torch_step(ours, parents)
        np.testing.assert_allclose(ours.pooled, theirs().cpu(), atol=1e-2 * ours.pooled.max())
        title = f"{'shared ' * shared}step on {count} trees"
        yield report(title, torch_seconds(theirs) / ours.seconds, 1, "times PyTorch")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runner")
    command = [parser.parse_args().runner, "cuda"]
    if not torch.cuda.is_available():
        raise SystemExit("PyTorch sees no GPU")
    print(torch.cuda.get_device_name())
    torch.backends.cuda.matmul.allow_tf32 = True
    torch.ones(8, 8, device="cuda") @ torch.ones(8, 8, device="cuda")
    cublas = re.search(r"/\S*/libcublas\.so\S*", Path("/proc/self/maps").read_text())
    os.environ.setdefault("CUBLAS", cublas[0] if cublas else "libcublas.so")

    check_all(*command, 100)
    check_gpu_variants(*command, 50)
    if sanitizer := shutil.which("compute-sanitizer"):
        # It writes to the standard output, which the runner needs for itself.
        launcher = [sanitizer, "--error-exitcode=1", "--log-file=/dev/stderr"]
        check_all(*command, 20, launcher)
        check_gpu_variants(*command, 10, launcher)
    else:
        print("compute-sanitizer is not on the PATH, and was skipped")
    rng = np.random.default_rng(0)
    with Runner(command, TF32="1", TIMING="1") as run:
        met = [*time_tensor_ops(run, rng), *time_tree_ops(run, rng), *time_steps(run)]
    print(f"{sum(met)} of {len(met)} speed targets met")
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
