"""How well a source played."""

import math
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

from mlagents_transfer.returns.estimate import CHOICE_RATE, Estimate, beats
from mlagents_transfer.returns.ledger import RATE_STEPS


@dataclass(frozen=True)
class Level:
    final: Estimate
    start: Estimate | None = None  # a beginner's return
    spread: float = 0.0  # the standard deviation of one episode's return, at the end
    extremes: tuple[float, ...] = ()  # of those returns
    rise: float = 0.0  # by how much its last model may be better than `final`, since it was still learning
    steps: float = math.inf  # that it was trained for
    span: tuple[int, int] | None = None  # the steps that `final` is from. None for a best model.
    lengths: tuple[float, float] | None = None  # of an episode, at the start and at the end
    lengths_vary: bool = False
    lesson: dict[str, int] = field(default_factory=dict)  # of each curriculum, at the end
    counts_group: bool = True  # whether the group's reward is part of it
    is_rate: bool = False  # its episodes did not end, so these are rewards for `RATE_STEPS` steps
    is_flat: bool = False  # it had most of its skill by the third quarter of its steps

    @cached_property
    def has_gain(self) -> bool:
        return self.start is not None and beats(self.final, self.start, rate=CHOICE_RATE)

    @property
    def gain(self) -> float:
        """What it learned, or 0 if that does not show."""
        return self.final.mean - self.start.mean if self.start and self.has_gain else 0.0

    @cached_property
    def possible(self) -> tuple[float, ...]:
        """Returns that an episode can have."""
        return (*self.extremes, self.final.mean, *([self.start.mean] if self.start else []))

    def at(self, share: float) -> Estimate:
        """The return of an agent with that share of the skill."""
        return self.start.towards(self.final, share) if self.start and self.has_gain else self.final

    def as_rate(self) -> "Level | None":
        if self.is_rate or self.lengths is None:
            return self if self.is_rate else None
        first, last = (RATE_STEPS / length for length in self.lengths)
        final = self.final.scaled(last)
        if self.lengths_vary:  # no record says by how much, so they are taken to vary by their mean
            final = final._replace(error=math.hypot(final.error, final.mean / math.sqrt(final.episodes)))
        return replace(
            self,
            final=final,
            start=self.start and self.start.scaled(first),
            spread=last * self.spread,
            extremes=tuple(last * value for value in self.extremes),
            rise=last * self.rise,
            is_rate=True,
        )

    def state_dict(self) -> dict[str, Any]:
        state = {item.name: getattr(self, item.name) for item in fields(self)}
        return state | {"final": tuple(self.final), "start": self.start and tuple(self.start)}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Level":
        estimates: dict[str, Any] = {key: state[key] and Estimate(*state[key]) for key in ("final", "start")}
        return cls(**state | estimates)
