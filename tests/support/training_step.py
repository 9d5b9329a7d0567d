"""A three-block model's training step, op by op on the native runner, as Keras would run it."""

import numpy as np

from support.paths import PROJECT

BLOCKS = 3
SETTINGS = {"tree_format": "parents", "max_depth": 2, "weighting": "paddle", "mode": "max"}


def syntax_trees(count):
    """Returns the padded labels and parents of real functions, which repeat after 256."""
    data = np.load(PROJECT / "benchmarks/python_asts.npz")
    real = np.arange(data["sizes"].max()) < data["sizes"][:, None]
    labels, parents = np.zeros(real.shape, "i4"), np.full(real.shape, -2, "i4")
    labels[real], parents[real] = data["labels"], data["parents"]
    chosen = np.arange(count) % len(real)
    return labels[chosen], parents[chosen]


class Step:
    """Runs the step when it is made, and adds up what its ops cost."""

    def __init__(self, run, labels, parents, width, normalised=False, shared=False, repeats=0):
        self.run, self.repeats, self.normalised = run, repeats, normalised
        self.seconds = self.waits = self.launches = self.multiplications = 0
        self.on_device = []
        self.labels, self.trees = self._prepare(labels, parents, shared)
        rng = np.random.default_rng(0)
        self.table = rng.standard_normal((labels.max() + 1, width), "f4")
        self.filters = rng.standard_normal((BLOCKS, width, 3, width), "f4") / (3 * width) ** 0.5

        self._read_on_host(self.labels)  # As Keras's Embedding does, to look for negative ids.
        shape = len(self.labels), width
        x = np.broadcast_to(self.table[0], shape) if run.plans_only else self.table[self.labels]
        ways_back = []
        for filters in self.filters:
            x, back = self._block(x, filters)
            ways_back.append(back)
        self.pooled, winners = self._tree_op("TreePool", {"nodes": x}, pooled="f4", winners="i4")
        given = {"nodes": x, "winners": winners, "grad": np.ones_like(self.pooled)}
        (grad,) = self._tree_op("TreePoolGrad", given, nodes_grad="f4")
        for back in reversed(ways_back):
            grad = back(grad)

    def _prepare(self, labels, parents, shared):
        outputs = {"forest": "i8", "layout": "i4", "rows": "i8"}
        words, layout, _ = self._call("BuildForest", {"values": labels, "tree": parents}, outputs)
        packed, parts = {"layout": layout, "forest": words}, []
        (labels,) = self._call("Pack", {"values": labels} | packed, {"packed": "i4"})
        if shared:
            self._read_on_host(labels)
            outputs = dict.fromkeys(["firsts", "trimmed", "whole", "starts"], "i8")
            given = {"values": [labels[:, None].view("i1")]} | packed
            firsts, *parts = self._call("Share", given, outputs)
            self._read_on_host(firsts)
            labels = labels[firsts]
        return labels, {"tree": layout, "forest": [words, *parts]}

    def _block(self, x, filters):
        """Returns the output, and what takes its gradient back."""
        bias, activation = [filters[0, 0] * 0], "linear" if self.normalised else "relu"
        given = {"nodes": x, "filters": filters, "bias": bias}
        (y,) = output = self._tree_op("TreeConv", given, activation, output="f4")
        norm = {"nodes": y, "gamma": [bias[0] + 1], "beta": bias, "epsilon": np.float64(1e-3)}
        if self.normalised:
            output = self._tree_op("TreeNormalize", norm, "relu", output="f4")

        def back(grad):
            if self.normalised:
                outputs = dict.fromkeys(["nodes_grad", "gamma_grad", "beta_grad"], "f4")
                grad, *_ = self._tree_op(
                    "TreeNormalizeGrad", norm | {"grad": grad}, "relu", **outputs
                )
            upstream = {"grad": grad, "activated": [] if self.normalised else [y]}
            outputs = {"filters_grad": "f4", "bias_grad": "f4"}
            self._tree_op("TreeConvWeightsGrad", upstream | {"nodes": x}, activation, **outputs)
            given = upstream | {"filters": filters}
            return self._tree_op("TreeConvNodesGrad", given, activation, nodes_grad="f4")[0]

        return output[0], back

    def _tree_op(self, name, inputs, activation="linear", **outputs):
        return self._call(name, inputs | self.trees, outputs, activation=activation, scope="node")

    def _call(self, name, inputs, outputs, **settings):
        run = self.run
        results = run(name, inputs, outputs, self.repeats, **SETTINGS, **settings)
        self.seconds += run.seconds
        self.waits += run.waits
        self.launches += run.launches
        self.multiplications += run.multiplications
        for key in inputs.keys() & run.on_host:
            for each in inputs[key] if isinstance(inputs[key], list) else [inputs[key]]:
                self._read_on_host(each)
        named = zip(outputs, results, strict=True)
        self.on_device += [each for key, each in named if key not in run.on_host]
        return results

    def _read_on_host(self, array):
        """TensorFlow copies what an earlier op left on the device, and that is a wait too."""
        self.waits += any(each is array for each in self.on_device)
