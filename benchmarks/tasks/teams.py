"""POCA in the cooperative scene. `benchmarks/self_play.py` has the game."""

from benchmarks.tasks.task import FIVE, NO_SAMPLE, ONE, OURS, SCRATCH, SHIPPED, STOCK, TRANSFER, Task
from mlagents_transfer.experiments.running.arms import AS_WRITTEN, Arm

TEAM_EDITS = "--edit add-tag,add-option,add-teammate"

_DUNGEON = SHIPPED / "poca_transfer/Dungeon.yaml"
_PPO = Arm("ppo", {"trainer_type": "ppo_transfer"}, AS_WRITTEN)
_CURVE = {"summary_freq": 2000}

TASKS = {
    "team-parity": Task(_DUNGEON, "Dungeon", [OURS, STOCK], FIVE, _CURVE, 0.9),
    "team-ppo": Task(_DUNGEON, "Dungeon", [_PPO], FIVE, _CURVE, 0.9),
    "team-source": Task(_DUNGEON, "Dungeon", [STOCK], ONE),
    "team-edits": Task(
        _DUNGEON, f"Dungeon {TEAM_EDITS}", [TRANSFER, SCRATCH], FIVE, _CURVE | NO_SAMPLE, 0.9, "team-source"
    ),
}
