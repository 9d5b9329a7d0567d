"""Draws the README's chart."""

from pathlib import Path

from matplotlib import pyplot

PANELS = {
    "operators": "Many repeats: kinds and operators",
    "names": "Some repeats: with names",
    "no repeats": "No repeats",
}
LEFT_OUT = "tf-graft without Pack"


def draw(results: dict[str, dict[str, float]], path: Path) -> None:
    figure, panels = pyplot.subplots(
        1, len(PANELS), figsize=(11, 2.4), layout="constrained", sharey=True
    )
    names = [name for name in results["operators"] if name != LEFT_OUT]
    longest = max(results[key][name] for key in PANELS for name in names)
    for panel, (key, title) in zip(panels, PANELS.items(), strict=True):
        colours = ["#d95f02" if name == "tf-graft" else "0.7" for name in names]
        bars = panel.barh(names, [results[key][name] for name in names], color=colours)
        panel.bar_label(bars, fmt=" %.0f")
        panel.set_title(title, loc="left", fontsize=11)
        panel.set(xlabel="milliseconds for a training step", xticks=[], xlim=(0, 1.15 * longest))
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    panels[0].invert_yaxis()
    figure.savefig(path, dpi=100)
