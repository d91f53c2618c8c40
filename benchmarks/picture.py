"""Draw the README's learning curves: python -m benchmarks.picture"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter

from benchmarks.learning import DEFAULT_OUT, run_task
from mlagents_transfer.experiments.reporting.plots import arm_style

_TASK = "new-tag-ppo"
# Each arm's label, and its place as shares of the axes
_LABELS = {
    "transfer": ("with --initialize-from old", (0.02, 0.36)),
    "scratch": ("from scratch", (0.5, 0.2)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=DEFAULT_OUT, help="as given to benchmarks.learning")
    parser.add_argument("--picture", type=Path, default=Path("docs/curves.png"))
    args = parser.parse_args()
    summary = run_task(_TASK, args.out)
    figure = Figure(figsize=(7, 3.2), layout="constrained")
    axes = figure.subplots()
    for index, (arm, (label, place)) in enumerate(_LABELS.items()):
        curves = [run.curve for run in summary.arms[arm].runs]
        steps, colour = np.unique(np.hstack([curve.steps for curve in curves])), arm_style(index)[0]
        returns = np.array([np.interp(steps, curve.steps, curve.returns) for curve in curves])
        axes.fill_between(steps, returns.min(0), returns.max(0), color=colour, alpha=0.15, linewidth=0)
        axes.plot(steps, returns.mean(0), color=colour, linewidth=2.5)
        axes.annotate(label, place, xycoords="axes fraction", color=colour, fontweight="bold")
    axes.set(xlabel="Training steps after the edit", ylabel="Mean reward", xlim=(0, None))
    axes.margins(y=0.1)
    title = f"A new Detectable Tag on the ray sensor (mean and range of {len(curves)} runs)"
    axes.set_title(title, fontsize=10)
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(args.picture, dpi=110, metadata={"Software": None})


if __name__ == "__main__":
    main()
