"""POCA in the cooperative scene. `benchmarks/self_play.py` has the game."""

from benchmarks.tasks.task import FIVE, NO_SAMPLE, ONE, OURS, SCRATCH, SHIPPED, STOCK, TRANSFER, Task

TEAM_EDITS = "--edit add-tag,add-option,add-teammate"

_DUNGEON = SHIPPED / "poca_transfer/Dungeon.yaml"
_CURVE = {"summary_freq": 2000}

TASKS = {
    "team-parity": Task(_DUNGEON, "Dungeon", [OURS, STOCK], FIVE, _CURVE, 0.9),
    "team-source": Task(_DUNGEON, "Dungeon", [STOCK], ONE),
    "team-edits": Task(
        _DUNGEON, f"Dungeon {TEAM_EDITS}", [TRANSFER, SCRATCH], FIVE, _CURVE | NO_SAMPLE, 0.9, "team-source"
    ),
}
