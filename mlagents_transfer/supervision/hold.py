"""Keep a flawless policy as it is. With one return in every episode, SAC has nothing to go by and drifts."""

from typing import Any

from mlagents_transfer.returns.ledger import AGENT, Episode
from mlagents_transfer.returns.level import Level

# As shares of the skill
_TOLERANCE = 0.01  # of a flawless episode
_USUALLY_FLAWLESS = 0.1  # between a source's mean return and its top one
_MIN_PATIENCE = 1000


class Hold:
    """Any other return frees the policy. Each time, it must then stay flawless for twice as many steps."""

    def __init__(self, level: Level | None) -> None:
        self.is_on = False
        self._top: tuple[float, float] | None = None  # the range of a flawless episode's return
        self._flawed_at = self._patience = 0  # in steps
        if level is not None and level.has_gain and level.extremes:
            top = max(level.extremes)
            if top - level.final.mean <= _USUALLY_FLAWLESS * level.gain:
                self._top = (top - _TOLERANCE * level.gain, top + _TOLERANCE * level.gain)

    def review(self, ended: list[Episode], step: int) -> None:
        """`ended` are in the order of their ends, since a failure must not wait for longer episodes."""
        if self._top is None:
            return
        low, high = self._top
        if any(episode.player == AGENT and not low <= episode.total <= high for episode in ended):
            self._patience = max((1 + self.is_on) * self._patience, _MIN_PATIENCE)
            self._flawed_at = step
        self.is_on = step >= self._flawed_at + self._patience

    def state_dict(self) -> dict[str, Any]:
        return {"flawed_at": self._flawed_at, "patience": self._patience}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._flawed_at, self._patience = int(state["flawed_at"]), int(state["patience"])
