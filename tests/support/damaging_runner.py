"""Runs each call that takes a forest on a damaged one first. The sanitizers watch the rest."""

import collections

import numpy as np

from support.runner import RejectedError, Runner

# Small steps keep a forest plausible, and the others lead far outside it.
CHANGES = np.uint32([1, 2, 2**32 - 1, 2**32 - 2, 1000, 2**30, 2**31])


def mangled(words, rng):
    halves = np.array(words).reshape(-1).view("<u4")
    places = rng.integers(len(halves), size=rng.choice([1, 2, 5, len(halves)]))
    halves[places] += rng.choice(CHANGES, len(places))
    return halves.view("<i8").reshape(words.shape)


class DamagingRunner(Runner):
    def __init__(self, command, **environment):
        super().__init__(command, **environment)
        self.rng = np.random.default_rng(0)
        self.noticed = collections.defaultdict(bool)

    def __call__(self, name, inputs, outputs, **attributes):
        if (forest := inputs.get("forest")) is not None:
            parts = forest if isinstance(forest, list) else [forest]
            bad = [mangled(x, self.rng) if x.size and self.rng.random() < 0.6 else x for x in parts]
            try:
                results = super().__call__(name, inputs | {"forest": bad}, outputs, **attributes)
                self.noticed[name] |= any(set(each.tobytes()) == {0xFF} for each in results)
            except RejectedError:
                self.noticed[name] = True
        return super().__call__(name, inputs, outputs, **attributes)

    def __exit__(self, *error):
        super().__exit__(*error)
        if not error[0] and (blind := [name for name, did in self.noticed.items() if not did]):
            raise SystemExit(f"These ops never noticed a damaged forest: {blind}")
