import math
import re

import numpy as np

from support.layer_samples import X
from support.lazy import keras, layers, tf_graft
from support.native_checks import FLOATS, expect, pick
from support.runner import narrow
from support.samples import floats
from support.spec import Call, LayerCase, RawOp, Spec

# The native runner knows no defaults.
ZERO_FIELDS = {"spatialdim_copy_count": 0, "dst_spatialdim": 0, "copy_count": 0, "time_major": 0}
ZERO_FIELDS |= {
    f"{side}_{axis}start_idx{j}": 0
    for side in ("src", "dst")
    for axis in ("", "spatialdim_")
    for j in "12"
}
OVERLAP = {
    "copy_count": 2,
    "src_start_idx1": -2,
    "copy_dim1": 2,
    "dst_start_idx2": 1,
    "copy_dim2": 2,
    "spatialdim_copy_count": 2,
    "src_spatialdim_start_idx2": -2,
    "dst_spatialdim_start_idx1": 1,
    "dst_spatialdim": 4,
}
SPLICE = {
    "src_start_idx1": -1,
    "copy_dim1": 1,
    "dst_start_idx2": 1,
    "copy_dim2": 2,
    "copy_count": 1,
}
LAST_THEN_ALL = {"src_start_idx1": -1, "copy_dim1": 1, "dst_start_idx2": 1, "copy_dim2": -1}


def reference(x1, x2, fields):
    """For inputs of shape [B, T, C]. `fields` maps MergeParameter's field names to values."""
    count = max(fields.get("spatialdim_copy_count", 0), 0)
    width = max(fields.get("dst_spatialdim", 0), 0) or count or x1.shape[2]
    steps = {"1": fields["copy_dim1"], "2": fields["copy_dim2"]}
    for j, x in ("1", x1), ("2", x2):
        if steps[j] == -1:
            steps[j] = x[:, fields.get("src_start_idx" + j, 0) :].shape[1]
    merged = np.zeros((len(x1), sum(steps.values()), width), x1.dtype)
    assert len(x1) == len(x2)

    def span(name, length, size):
        start = fields.get(name, 0)
        start += size * (start < 0)
        assert 0 <= start <= start + length <= size
        return slice(start, start + length)

    for j, x in ("1", x1), ("2", x2):
        source, target = (
            array[
                : fields.get("copy_count") or None,
                span(f"{side}_start_idx{j}", steps[j], array.shape[1]),
                span(f"{side}_spatialdim_start_idx{j}", count or x.shape[2], array.shape[2]),
            ]
            for side, array in [("src", x), ("dst", merged)]
        )
        target[...] = source
    return merged


def merge_with_gradients(shapes, fields, grad):
    """Returns inputs of these shapes, and the right output and gradients for them."""
    # Each element is its own number, so the output shows where each gradient must go.
    sizes = [np.prod(shape) for shape in shapes]
    numbers = np.split(np.arange(1.0, sum(sizes) + 1), sizes[:1])
    inputs = [part.reshape(shape) for part, shape in zip(numbers, shapes, strict=True)]
    merged = reference(*inputs, fields)
    received = np.bincount(merged.ravel().astype(int), grad.ravel(), sum(sizes) + 1)
    return inputs, [merged, *(received[each.astype(int)] for each in inputs)]


def random_fields(rng, batch, largest):
    def start(count, size):
        return rng.integers(size - count + 1) - size * rng.integers(2)

    lengths, width = rng.integers(1, largest, 2), rng.integers(1, largest)
    steps, count = rng.integers(1, lengths + 1), width * rng.integers(2)
    widths = width + rng.integers(3, size=2) * (count > 0)
    fields = {
        "copy_count": rng.integers(batch + 2),
        "spatialdim_copy_count": count or -1,
        "dst_spatialdim": rng.choice([0, width + 2]),
    }
    for j in 1, 2:
        fields[f"copy_dim{j}"] = steps[j - 1]
        fields[f"src_start_idx{j}"] = start(steps[j - 1], lengths[j - 1])
        fields[f"dst_start_idx{j}"] = start(steps[j - 1], steps.sum())
        if rng.integers(4) == 0:
            fields[f"copy_dim{j}"] = -1
            fields[f"src_start_idx{j}"] = lengths[j - 1] * rng.integers(2) - steps[j - 1]
        if count:
            fields[f"src_spatialdim_start_idx{j}"] = start(count, widths[j - 1])
            fields[f"dst_spatialdim_start_idx{j}"] = start(count, fields["dst_spatialdim"] or count)
    return fields, [(batch, *sizes) for sizes in zip(lengths, widths, strict=True)]


def random_merge(rng, batch, largest):
    """Returns fields, inputs, an upstream gradient, and the right output and gradients."""
    fields, shapes = random_fields(rng, batch, largest)
    grad = rng.normal(size=reference(*map(np.zeros, shapes), fields).shape)
    inputs, expected = merge_with_gradients(shapes, fields, grad)
    return fields, inputs, grad, expected


def _as_steps(x, time_major):
    """`[B, T, C]`"""
    return x.reshape(*x.shape[:2], math.prod(x.shape[2:])).swapaxes(0, int(time_major))


def _from_steps(x, trailing, time_major):
    x = x.swapaxes(0, int(time_major))
    return x.reshape(*x.shape[:2], *trailing)


def raw_merge(_, x1, x2, time_major, **fields):
    rank = min(x1.ndim, x2.ndim)
    assert {*x1.shape[rank:], *x2.shape[rank:]} <= {1}
    merged = reference(_as_steps(x1, time_major), _as_steps(x2, time_major), fields)
    if max(fields["dst_spatialdim"], fields["spatialdim_copy_count"]) > 0:
        return [_from_steps(merged, [merged.shape[2]] + [1] * (rank - 3), time_major)]
    assert x1.shape[2:rank] == x2.shape[2:rank]
    return [_from_steps(merged, x1.shape[2:rank], time_major)]


def raw_grad(_, x1, x2, grad, operand, time_major, **fields):
    assert grad.shape == raw_merge(None, x1, x2, time_major, **fields)[0].shape
    shapes = [_as_steps(x, time_major).shape for x in (x1, x2)]
    _, (_, *gradients) = merge_with_gradients(shapes, fields, _as_steps(grad, time_major))
    second = operand == "x2"
    return [_from_steps(gradients[second], (x1, x2)[second].shape[2:], time_major)]


def run_all(run, x1, x2, grad, fields):
    """Returns the native output, and the gradients of x1 and x2."""
    inputs, fields = {"x1": x1, "x2": x2}, ZERO_FIELDS | fields
    gradients = [
        run("MergeGrad", inputs | {"grad": grad}, {"operand_grad": x1.dtype}, operand=x, **fields)[
            0
        ]
        for x in inputs
    ]
    return run("Merge", inputs, {"merged": x1.dtype}, **fields) + gradients


def check_random(run, rng):
    fields, inputs, grad, expected = random_merge(rng, rng.integers(4), pick(rng, [4, 9, 120]))
    dtype = pick(rng, FLOATS[2:])
    expect(run_all(run, *(narrow(each, dtype) for each in (*inputs, grad)), fields), expected)


def check_golden(run, case):
    fields = {k: int(v) for k, v in re.findall(r"(\w+): (\S+)", str(case["param_text"]))}
    results = run_all(run, case["x1"], case["x2"], case["out_grad"], fields)
    expect(results, [case["out"], case["x1_grad"], case["x2_grad"]])


def overlapped(x1, x2, time_major=False):
    return tf_graft.merge(x1, x2, tf_graft.MergeParameter(**OVERLAP), time_major=time_major)


def head(nodes, labels, parents):
    ends = tf_graft.MergeParameter(copy_dim1=1, src_start_idx2=-1, dst_start_idx2=1, copy_dim2=1)
    # The product drops the mask, so that only one of the two inputs has one.
    merged = layers.SequenceMerge(ends)([nodes, layers.TTPad(4)(nodes) * 1.0])
    whole = layers.SequenceMerge(tf_graft.MergeParameter(**LAST_THEN_ALL), use_mask=True)
    pool = keras.layers.GlobalAveragePooling1D()
    return pool(merged) + pool(whole([nodes, nodes]))


SPEC = Spec(
    raw_ops={"GraftMerge": RawOp(raw_merge), "GraftMergeGrad": RawOp(raw_grad)},
    calls={
        "merge": Call(overlapped, floats((3, 4, 2), (3, 2, 3))),
        "merge every step": Call(
            lambda a, b: tf_graft.merge(a, b, tf_graft.MergeParameter(**LAST_THEN_ALL)),
            floats((3, 4, 2), (3, 2, 2)),
        ),
        "merge time_major": Call(
            lambda a, b: overlapped(a, b, time_major=True), floats((4, 3, 2, 1), (2, 3, 3))
        ),
    },
    custom_call=False,
    layers={
        "SequenceMerge": LayerCase(
            lambda: layers.SequenceMerge(tf_graft.MergeParameter(**SPLICE), use_mask=False),
            [X, X],
            [None, [[0, 1, 1], [1, 1, 1]]],
        ),
        "SequenceMerge use_mask": LayerCase(
            lambda: layers.SequenceMerge(tf_graft.MergeParameter(**LAST_THEN_ALL), use_mask=True),
            [X, X],
            [None, [[1] * (1 + X.shape[1])] * 2],
        ),
    },
    head=head,
    random_checks=[check_random],
    golden_checks={"merge_*": check_golden},
)
