"""Draw the README's learning curves from a finished task: python -m benchmarks.picture"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from benchmarks.learning import DEFAULT_OUT, run_task
from mlagents_transfer.experiments.reporting.plots import arm_style

# Label: a task and its arm.
_CURVES = {
    "graft (old sensor kept)": ("graft-ours-ppo", "transfer"),
    "teach (old sensor while training)": ("align-ball-ppo", "teach"),
    "align (old sensor gone)": ("align-ball-ppo", "transfer"),
    "from scratch": ("align-ball-ppo", "scratch"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=DEFAULT_OUT, help="as given to benchmarks.learning")
    parser.add_argument("--picture", type=Path, default=Path("docs/curves.png"))
    args = parser.parse_args()
    figure = Figure(figsize=(7, 3.2), layout="constrained")
    axes = figure.subplots()
    for index, (label, (task, arm)) in enumerate(_CURVES.items()):
        curves = [run.curve for run in run_task(task, args.out).arms[arm].runs]
        steps = curves[0].steps
        returns = np.array([np.interp(steps, curve.steps, curve.returns) for curve in curves])
        colour = arm_style(index)[0]
        axes.fill_between(steps, returns.min(0), returns.max(0), color=colour, alpha=0.15, linewidth=0)
        # Align's curve lies under teach's, so its markers are larger.
        marks: dict[str, Any] = {"marker": "osD^"[index], "markersize": 9 if label.startswith("align") else 6}
        axes.plot(steps, returns.mean(0), color=colour, label=label, zorder=9 - index, **marks)
    axes.set(xlabel="Steps in the new scene", ylabel="Return", xlim=(0, None))
    axes.set_title("3DBall to 3DBallHard, PPO: mean and range of 5 seeds", fontsize=10)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right", fontsize=9)
    figure.savefig(args.picture, dpi=110, metadata={"Software": None})


if __name__ == "__main__":
    main()
