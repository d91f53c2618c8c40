"""Learning curves as SVG. Names are left to the page's legend, where any script and symbol is plain text."""

import io
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from mlagents_transfer.experiments.reporting.stats import intervals
from mlagents_transfer.experiments.reporting.summary import ArmSummary, Summary
from mlagents_transfer.experiments.reporting.wording import number

Axis = Literal["steps", "seconds"]

# Okabe and Ito's colours, which stay distinct under colour blindness.
_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"]
_LINES = ["solid", "dashed", "dotted"]
_LABELS = {"steps": "Environment steps", "seconds": "Wall time (seconds)"}
_GRID_POINTS = 200


def arm_style(index: int) -> tuple[str, str]:
    """A colour and a line style, in words that both CSS and matplotlib know."""
    return _COLOURS[index % len(_COLOURS)], _LINES[index // len(_COLOURS) % len(_LINES)]


def curves_svg(summary: Summary, axis: Axis) -> bytes:
    figure = Figure(figsize=(4.6, 3.3), layout="constrained")
    axes = figure.subplots()
    for index, arm in enumerate(summary.arms.values()):
        for run in arm.runs:
            if run.status != "failed":
                x = getattr(run.curve, axis)
                marker = "." if len(x) == 1 else ""
                axes.plot(x, run.curve.returns, color=arm_style(index)[0], lw=0.6, alpha=0.35, marker=marker)
    if summary.threshold is not None:
        axes.axhline(summary.threshold, color="#555555", linestyle="dashed", linewidth=0.8)
    for level in summary.source_returns:
        _draw_source(axes, level)
    # The band of two or three seeds can be many times as tall as the curves, and would flatten them.
    axes.set_ylim(axes.get_ylim())
    for index, arm in enumerate(summary.arms.values()):
        _draw_mean(axes, arm, axis, *arm_style(index))
    axes.set(xlabel=_LABELS[axis], ylabel="Return", xlim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(5))
    if axis == "steps":
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e8e8e8", linewidth=0.6)
    axes.set_axisbelow(True)
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return svg.getvalue()


def _draw_source(axes: Axes, level: float) -> None:
    axes.axhline(level, color="#1c1c1c", linestyle="dotted", linewidth=1.2)
    axes.annotate(
        f"source: {number(level)}",
        xy=(0, level),
        xycoords=axes.get_yaxis_transform(),
        xytext=(4, 3),
        textcoords="offset points",
        fontsize=9,
    )


def _draw_mean(axes: Axes, arm: ArmSummary, axis: Axis, colour: str, line: str) -> None:
    """Only where every run has data: past the end of one, the mean would jump to that of the rest."""
    curves = [(getattr(run.curve, axis), run.curve.returns) for run in arm.runs if run.status != "failed"]
    if not curves:
        return
    first, last = max(x[0] for x, _ in curves), min(x[-1] for x, _ in curves)
    grid = np.unique(np.concatenate([x[(x >= first) & (x <= last)] for x, _ in curves]))
    if len(grid) > _GRID_POINTS:
        grid = np.linspace(first, last, _GRID_POINTS)
    if len(grid):
        mean, low, high = intervals(np.stack([np.interp(grid, x, y) for x, y in curves], axis=-1))
        axes.fill_between(grid, low, high, color=colour, alpha=0.15, linewidth=0)
        axes.plot(grid, mean, color=colour, linestyle=line, linewidth=2, marker="o" if len(grid) == 1 else "")
