"""One picture of a run: its curve, its source's level, and what it decided."""

from collections.abc import Sequence
from pathlib import Path

from mlagents_transfer.checkpoint.atomic import atomic_path
from mlagents_transfer.returns.ledger import RATE_STEPS
from mlagents_transfer.returns.level import Level
from mlagents_transfer.sources.events import read_points
from mlagents_transfer.sources.level import CHALLENGER_RETURN, ELO, GROUP_REWARD, REWARD, REWARD_RATE

_LABELS = {ELO: "ELO", REWARD_RATE: f"Reward in {RATE_STEPS:,} steps", REWARD: "Mean reward"}


def draw_run(folder: Path, source: Level | None, decisions: Sequence[tuple[int, str]]) -> Path | None:
    """`folder` is the behaviour's. There is no picture of fewer than two summaries."""
    points = [point for point in read_points(folder) if point.scalars.keys() & {*_LABELS, CHALLENGER_RETURN}]
    tags = (tag for point in reversed(points) for tag in _LABELS if tag in point.scalars)
    if (tag := next(tags, None)) is None or len(points) < 2:
        return None
    from matplotlib.figure import Figure  # late: it takes half a second

    figure = Figure(figsize=(8, 4.5))
    axes = figure.subplots()
    steps, nan = [point.step for point in points], float("nan")
    own = [x.scalars.get(tag, nan) + x.scalars.get(GROUP_REWARD, 0) * (tag == REWARD) for x in points]
    axes.plot(steps, own, marker=".", color="#0072b2", label="This run")
    if any(CHALLENGER_RETURN in point.scalars for point in points):
        axes.plot(
            steps,
            [x.scalars.get(CHALLENGER_RETURN, nan) for x in points],
            ".:",
            color="#d55e00",
            label="Challenger",
        )
    if source is not None and tag == (REWARD_RATE if source.is_rate else REWARD):
        axes.axhline(source.final.mean, color="black", linestyle="dashed", linewidth=1, label="Your old run")
    for number, (step, text) in enumerate(decisions):
        axes.axvline(step, color="#888888", linewidth=0.7)
        axes.text(
            step, 0.03 + 0.06 * (number % 6), f" {text}", transform=axes.get_xaxis_transform(), fontsize=8
        )
    axes.set(xlabel="Steps", ylabel=_LABELS[tag], xlim=(0, None))
    axes.legend(frameon=False)
    with atomic_path(path := Path(f"{folder}.png")) as partial:
        figure.savefig(partial, format="png")
    return path
