"""Talks to native/runner.cc, which runs the core without TensorFlow."""

import os
import subprocess

import numpy as np

# NumPy has no bfloat16: such arrays hold its bits.
BFLOAT16 = np.dtype([("bfloat16", "u2")])
DTYPES = [
    np.dtype(name) for name in ["f2", BFLOAT16, "f4", "f8", "c8", "c16", "i1", "i2", "i4", "i8"]
]


def narrow(values, dtype):
    if dtype != BFLOAT16:
        return np.asarray(values).astype(dtype)
    return np.asarray(np.float32(values).view("u4") >> 16).astype("u2").view(BFLOAT16)


def widen(array):
    if array.dtype == BFLOAT16:
        array = np.asarray(array.view("u2").astype("u4") << 16).view("f4")
    return array.astype({"c": complex, "f": float}.get(array.dtype.kind, array.dtype))


def listed(path, what):
    """The runner's "backends" or "operators"."""
    return subprocess.check_output([path, what], text=True).split()


def flattened(inputs):
    """`(name, array)` for each input. The members of a list share their name."""
    return [
        (key, np.asarray(member))
        for key, value in inputs.items()
        for member in (value if isinstance(value, list) else [value])
    ]


class RejectedError(Exception):
    """The operator refused its input."""


class Runner:
    def __init__(self, command, **environment):
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=os.environ | environment
        )
        self.is_gpu = command[-1].startswith("cuda")
        self.plans_only = "PLAN_ONLY" in environment
        # Of the last call.
        self.seconds = self.waits = self.launches = self.on_host = None
        self.multiplications = self.longest_loop = None
        self.called = set()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.communicate()
        if self.process.returncode:
            raise SystemExit(f"{self.process.args} ended with {self.process.returncode}")

    def __call__(self, name, inputs, outputs, repeats=0, **attributes):
        """Takes arrays and the outputs' types, by name. With `repeats`, also sets `seconds`."""
        self.called.add(f"Graft{name}")
        arrays = flattened(inputs)
        words = [f"Graft{name}", repeats, len(attributes)]
        for key, value in attributes.items():
            words += [key, value if isinstance(value, str) else int(value)]
        words.append(len(outputs))
        for key, dtype in outputs.items():
            words += [key, DTYPES.index(np.dtype(dtype))]
        self._write([*words, len(arrays)])
        for key, array in arrays:
            dtype = np.dtype("i1") if array.dtype == bool else array.dtype
            data = b"" if self._is_hollow(dtype) else array.tobytes()
            self._write([key, DTYPES.index(dtype), array.ndim, *array.shape], data)
        self.process.stdin.flush()

        status, _, rest = self.process.stdout.readline().decode().partition(" ")
        if status != "ok":
            raise RejectedError(rest) if status == "error" else RuntimeError(f"{name} crashed")
        seconds, *words = rest.split()
        self.seconds, self.on_host = float(seconds), words[4:]
        self.waits, self.launches, self.multiplications, self.longest_loop = map(int, words[:4])
        return [self._read(np.dtype(dtype)) for dtype in outputs.values()]

    def or_refusal(self, *arguments, **attributes):
        """A GPU cannot raise for a damaged forest, and sets every bit of its outputs instead."""
        results = self(*arguments, **attributes)
        if self.is_gpu and set(b"".join(each.tobytes() for each in results)) == {0xFF}:
            raise RejectedError("The packed or shared forest is damaged")
        return results

    def _is_hollow(self, dtype):
        return self.plans_only and dtype == "f4"

    def _write(self, words, data=b""):
        self.process.stdin.write(" ".join(map(str, words)).encode() + b"\n" + data)

    def _read(self, dtype):
        shape = [int(size) for size in self.process.stdout.readline().split()]
        if self._is_hollow(dtype):
            return np.broadcast_to(np.float32(0), shape)
        data = self.process.stdout.read(int(np.prod(shape)) * dtype.itemsize)
        return np.frombuffer(data, dtype).reshape(shape)
