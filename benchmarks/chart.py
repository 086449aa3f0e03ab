"""python -m benchmarks.chart draws docs/speed.svg from the tables in docs/speed.md."""

import re
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"
ROW = r"\| 100M rows, uniform, {} \| ([\d.]+) ns \| ([^|]+), ([\d.]+) ns \|"

text = (DOCS / "speed.md").read_text()
(one, peer, theirs), (two, *_) = (
    re.search(ROW.format(threads), text).groups() for threads in ("1 thread", "2 threads")
)
times = {"binsearch, 2 threads": two, "binsearch, 1 thread": one, peer: theirs}
figure = Figure((7, 1.9), layout="constrained")
axes = figure.subplots()
bars = axes.barh(list(times), list(map(float, times.values())), color=["#1f6feb"] * 2 + ["#8c959f"])
axes.bar_label(bars, padding=3)
axes.set(title="1M random keys in a file of 100M", xlabel="nanoseconds a key")
axes.spines[["top", "right"]].set_visible(False)
with rc_context({"svg.fonttype": "none", "svg.hashsalt": "binsearch"}):
    figure.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})
