"""Random merges. Needs no TensorFlow."""

import numpy as np

import reference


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
        if count:
            fields[f"src_spatialdim_start_idx{j}"] = start(count, widths[j - 1])
            fields[f"dst_spatialdim_start_idx{j}"] = start(count, fields["dst_spatialdim"] or count)
    return fields, [(batch, *sizes) for sizes in zip(lengths, widths, strict=True)]


def merge_with_gradients(shapes, fields, grad):
    """Returns inputs of these shapes, and the right output and gradients for them."""
    # Each element is its own number, so the output shows where each gradient must go.
    sizes = [np.prod(shape) for shape in shapes]
    numbers = np.split(np.arange(1.0, sum(sizes) + 1), sizes[:1])
    inputs = [part.reshape(shape) for part, shape in zip(numbers, shapes, strict=True)]
    merged = reference.merge(*inputs, fields)
    received = np.bincount(merged.ravel().astype(int), grad.ravel(), sum(sizes) + 1)
    return inputs, [merged, *(received[each.astype(int)] for each in inputs)]


def random_merge(rng, batch, largest):
    """Returns fields, inputs, an upstream gradient, and the right output and gradients."""
    fields, shapes = random_fields(rng, batch, largest)
    grad = rng.normal(size=reference.merge(*map(np.zeros, shapes), fields).shape)
    inputs, expected = merge_with_gradients(shapes, fields, grad)
    return fields, inputs, grad, expected
