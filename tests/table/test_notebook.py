from pathlib import Path

import matplotlib
import nbclient
import nbformat
import numpy as np
import pytest

import binsearch as bs

matplotlib.use("agg")


def test_repr_shows_the_ends_without_a_pass():
    table = bs.open({"k": [5, 1, *range(100, 120)], "<b>": ["<script>\x1b"] * 22})
    for shown in (repr(table), table._repr_html_()):
        assert all(part in shown for part in ("22 rows", "not checked", "119", "…", "\\x1b"))
        assert "110" not in shown
    assert "<script>" not in table._repr_html_()
    assert "<b>" not in table._repr_html_()
    assert table._ipython_key_completions_() == ["k", "<b>"]


@pytest.mark.parametrize("dtype", ["u8", "f4", "M8[s]", "m8[s]", "U9", "V8"])
def test_plot_marks_where_the_order_breaks(dtype):
    keys = np.arange(10_000, 20_000, dtype=">i8")
    keys[7777] = 10_000
    axes = bs.open({"$a_$": keys.view(dtype) if dtype == "V8" else keys.astype(dtype)}).plot(
        samples=50
    )
    axes.figure.canvas.draw()
    line, mark = axes.lines
    assert (len(line.get_xdata()), mark.get_xdata()[0]) == (52, 7777)


def test_plot_of_a_sorted_key():
    axes = bs.open([3, 2, 1]).plot()
    assert [line.get_ydata().tolist() for line in axes.lines] == [[3, 2, 1]]
    assert "descending" in axes.get_title()


def test_the_example_notebook_runs(tmp_path):
    notebook = nbformat.reads((Path(__file__).parents[2] / "docs/tour.ipynb").read_text(), 4)
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert {"text/html", "image/png"} <= {
        kind for output in outputs for kind in output.get("data", ())
    }
