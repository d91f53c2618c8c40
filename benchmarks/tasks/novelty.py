"""From an agent that takes one route, a run with a pool and a run without."""

from collections import Counter
from collections.abc import Sequence

from benchmarks.routes import play
from benchmarks.tasks.task import (
    FIVE,
    NO_SAMPLE,
    ONE,
    SHIPPED,
    STOCK,
    TEN,
    TRANSFER,
    Task,
    goal_keys,
    plain_config,
)
from mlagents_transfer.experiments.reporting.runs import Run
from mlagents_transfer.experiments.running.arms import Arm

_ROUTES = SHIPPED / "ppo_transfer/Routes.yaml"
_PLAIN = plain_config("ppo")


def _routes(runs: Sequence[Run]) -> str:
    plays = [play(run.folder / "Routes.onnx") for run in runs]
    lowest = min(each.mean_return for each in plays)
    return f"routes of the exports: {dict(Counter(each.route for each in plays))}; lowest return {lowest:.3g}"


_ARMS = [Arm("novelty", {"novelty": {"pool": ["source"]}}), TRANSFER]

TASKS = {
    "novelty-source": Task(_ROUTES, "Routes", [STOCK], ONE, figure=_routes),
    "novelty": Task(_ROUTES, "Routes", _ARMS, TEN, NO_SAMPLE, 1.58, "novelty-source", figure=_routes),
    "novelty-goal-source": Task(_PLAIN, "Goal2D", [STOCK], ONE, goal_keys("ppo")),
    "novelty-goal": Task(
        _PLAIN, "Goal2D", _ARMS, FIVE, goal_keys("ppo", 40000) | NO_SAMPLE, 7, "novelty-goal-source"
    ),
}
