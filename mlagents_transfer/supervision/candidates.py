"""The mappings that may be the right one, and how sure a run is of the one that it uses."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from mlagents_transfer.returns.estimate import ERROR_RATE, Tally

TELLING = 0.15  # a smaller distance hardly shows in returns
ALIKE = 0.05  # two mappings act alike if their actions are no further apart
_MAX_STRANGE_SHARE = 1 / 3
_OPEN_CHANCE = 0.05
_LEAST_LIKELIHOOD = 1e-6  # that the right mapping earns clearly less than a wrong one


class Certainty(Enum):
    KNOWN = "known"
    ALIKE = "alike"  # it is one of several that act alike
    UNKNOWN = "unknown"
    OBJECTED = "objected"  # it is the user's, and the scene's values fit another better


DOUBTS = (Certainty.UNKNOWN, Certainty.OBJECTED)


class Outcome(NamedTuple):
    certainty: Certainty
    lines: list[str]  # a map to paste if it is known, and otherwise the candidates


@dataclass(frozen=True)
class Candidates:
    """Each is a number. Number 0 is the mapping that the run started with."""

    costs: np.ndarray  # the negative logarithm of each one's odds, by the scene's values
    distances: np.ndarray  # between the actions of each pair
    needs_play: Sequence[int] = ()  # the values alone never speak for these: a new level could look the same
    suspects: Sequence[int] = ()  # those of them that the values fit clearly better
    never_ruled_out: Sequence[int] = ()  # by the values, though they may rank them
    estimated: Sequence[int] = ()  # these have factors that are only estimates
    # The columns that look nothing like the source's, through the likeliest; and their largest share of
    # a sensor, which is None if the source has no record of its values.
    strange: Sequence[str] = ()
    strange_share: float | None = None

    def chances(self) -> np.ndarray:
        odds = np.exp(self.costs.min() - self.costs)
        return odds / odds.sum()

    def rivals(self, current: int) -> np.ndarray:
        """The chances of those that act differently."""
        return np.where(self.distances[current] > ALIKE, self.chances(), 0)

    def has_suspects(self, current: int) -> bool:
        return current not in self.suspects and any(
            self.distances[current, n] > TELLING for n in self.suspects
        )

    def expected_distance(self, current: int) -> float:
        """From the right one."""
        return float(self.chances() @ self.distances[current].clip(max=1))

    def likeliest(self, current: int, odds: float) -> int:
        """Of those that need no play. It must be `odds` times as likely as the one in use."""
        chances = self.chances()
        allowed = chances.copy()
        allowed[list(self.needs_play)] = 0
        return int(allowed.argmax()) if allowed.max() > odds * chances[current] else current

    def remaining(self, current: int, returns: Mapping[int, Tally], has_passed: bool) -> list[int]:
        """The one in use, and then by likelihood the fewest others that leave no more than the error rate."""
        chances, open_ones = self.chances(), list(self.never_ruled_out)
        chances[open_ones] = np.maximum(chances[open_ones], _OPEN_CHANCE * chances.max())
        chances *= self._likelihoods(current, returns, has_passed)
        if has_passed and current not in self.estimated:
            chances[[n for n in self.estimated if n != current]] = 0
        others = [int(n) for n in np.argsort(-chances, kind="stable") if n != current]
        left = np.cumsum(chances[others][::-1])[::-1] / chances.sum()
        return [current, *others[: int((left > ERROR_RATE).sum())]]

    def certainty(self, remaining: Sequence[int]) -> Certainty:
        current = remaining[0]
        if (self.strange_share or 0) > _MAX_STRANGE_SHARE or current in self.estimated:
            return Certainty.UNKNOWN
        if len(remaining) == 1:
            return Certainty.KNOWN
        return Certainty.ALIKE if self.distances[current, remaining].max() <= ALIKE else Certainty.UNKNOWN

    def _likelihoods(self, current: int, returns: Mapping[int, Tally], has_passed: bool) -> np.ndarray:
        """The right mapping earns no less than the one in use. Those that act alike pool their episodes.

        If the one in use plays as the source did, so do those that are much nearer to each other than to it.
        """
        counts, sums = np.zeros((2, len(self.costs)))
        for guess, tally in returns.items():
            counts[guess], sums[guess] = tally.count, tally.count * tally.mean
        own, is_alike = returns.get(current, Tally()), self.distances <= ALIKE
        if own.count < 2:
            return np.ones(len(counts))
        is_near = is_alike | (self.distances < has_passed * self.distances[current, :, None] / 2)
        counts, sums = (is_near @ (values * ~is_alike[current]) for values in (counts, sums))
        played = np.maximum(counts, 1e-9)
        errors = max(own.spread, 1e-9 * abs(own.mean), 1e-30) * np.sqrt(1 / played + 1 / own.count)
        shortfalls = np.where((counts > 0) & ~is_alike[current], (own.mean - sums / played) / errors, 0)
        return np.maximum(np.exp(-(shortfalls.clip(0, 10) ** 2) / 2), _LEAST_LIKELIHOOD)

    def state_dict(self) -> dict[str, Any]:
        return vars(self) | {"costs": self.costs.tolist(), "distances": self.distances.tolist()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Candidates":
        arrays: dict[str, Any] = {key: np.array(state[key]) for key in ("costs", "distances")}
        return cls(**state | arrays)
