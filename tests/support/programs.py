"""Small Python programs of three kinds, for the estimators and the commands."""

import random

KINDS = {
    "loop": "def {f}({a}):\n    {b} = {n}\n    while {a} < {m}:\n        {a} += {b}\n",
    "call": "def {f}({a}, {b}):\n    return print({a}, {n}).{b}({m})\n",
    "table": "def {f}():\n    {a} = {{{n}: [{m}], '{b}': None}}\n    yield {a}\n",
}
WORDS = ["size", "total", "item", "key", "row", "left", "name", "step"]


def programs(each, seed=0):
    """Returns `each` sources of every kind, and their kinds."""
    chance, kinds = random.Random(seed), [kind for kind in KINDS for _ in range(each)]

    def source(kind):
        names = dict(zip("fab", chance.sample(WORDS, 3), strict=True))
        return KINDS[kind].format(n=chance.randrange(99), m=chance.randrange(99), **names)

    return list(map(source, kinds)), kinds


def write_folders(folder, each):
    for number, (source, kind) in enumerate(zip(*programs(each), strict=True)):
        (folder / kind).mkdir(parents=True, exist_ok=True)
        (folder / kind / f"{number}.py").write_text(source)
