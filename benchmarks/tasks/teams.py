"""POCA in the cooperative scene. `benchmarks/self_play.py` has the game."""

import statistics
from collections.abc import Sequence

from benchmarks.tasks.task import FIVE, NO_SAMPLE, ONE, OURS, SCRATCH, SHIPPED, STOCK, TRANSFER, Task
from mlagents_transfer.commands.evaluate import episode_returns
from mlagents_transfer.experiments.reporting.runs import Run
from mlagents_transfer.experiments.running.arms import AS_WRITTEN, Arm
from mlagents_transfer.host.launch import PLAYER

TEAM_EDITS = "--edit add-tag,add-option,add-teammate"

_DUNGEON = SHIPPED / "poca_transfer/Dungeon.yaml"
_PPO = Arm("ppo", {"trainer_type": "ppo_transfer"}, AS_WRITTEN)
_CURVE = {"summary_freq": 2000}


def _exports(runs: Sequence[Run]) -> str:
    """PPO's curve leaves out the group's reward."""
    plays = [episode_returns(run.folder / "Dungeon.onnx", PLAYER, ["--scene", "Dungeon"]) for run in runs]
    return "returns of the exports: " + ", ".join(f"{statistics.fmean(returns):.2f}" for returns in plays)


TASKS = {
    "team-parity": Task(_DUNGEON, "Dungeon", [OURS, STOCK], FIVE, _CURVE, 0.9, figure=_exports),
    "team-ppo": Task(_DUNGEON, "Dungeon", [_PPO], FIVE, _CURVE, 0.9, figure=_exports),
    "team-source": Task(_DUNGEON, "Dungeon", [STOCK], ONE),
    "team-edits": Task(
        _DUNGEON, f"Dungeon {TEAM_EDITS}", [TRANSFER, SCRATCH], FIVE, _CURVE | NO_SAMPLE, 0.9, "team-source"
    ),
}
