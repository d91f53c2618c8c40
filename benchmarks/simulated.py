"""A run with no network and no scene: made-up returns drive the real supervisor, and the truth is known.

A player's skill is 0 for a beginner, and 1 for the source.
"""

import heapq
import math
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from mlagents_transfer.returns.estimate import Tally
from mlagents_transfer.returns.ledger import AGENT, RATE_STEPS
from mlagents_transfer.returns.level import Level
from mlagents_transfer.sources.events import Point
from mlagents_transfer.sources.level import LENGTH, REWARD, Record
from mlagents_transfer.supervision.candidates import Candidates
from mlagents_transfer.supervision.commands import (
    NO_CURRICULUM,
    RANDOM,
    Command,
    Lesson,
    Restart,
    Rules,
    Status,
)
from mlagents_transfer.supervision.supervisor import Supervisor

LENGTH_OF_EPISODE = 250  # the median of public runs
_SUMMARIES = 10

# From a skill to an episode's return and its length.
Draw = Callable[[float, random.Random], tuple[float, int]]


@dataclass(frozen=True)
class Scene:
    draw: Draw
    mean: Callable[[float], float] = lambda skill: skill
    endless: float = 0.0  # the share of the agents whose episodes never end
    has_curriculum: bool = False
    source_episodes: int = 2000
    source_rises: bool = False  # to its very end. Otherwise it levels off halfway.
    shift: float = 0.0
    scale: float = 1.0

    def reward(self, value: float) -> float:
        return self.shift + self.scale * value

    def true_figure(self, skill: float) -> float:
        return self.reward(self.mean(skill)) * (RATE_STEPS / LENGTH_OF_EPISODE if self.endless == 1 else 1)


def noisy(spread: float) -> Draw:
    return lambda skill, rng: (rng.gauss(skill, spread), LENGTH_OF_EPISODE)


def skewed(skill: float, rng: random.Random) -> tuple[float, int]:
    return (0.1 + skill) * rng.expovariate(1) - 0.1, LENGTH_OF_EPISODE


def wins(first: float, last: float, win_length: int, loss_length: int) -> Scene:
    """A beginner wins with the first chance, and the source with the last."""

    def chance(skill: float) -> float:
        return first + skill * (last - first)

    return Scene(
        lambda skill, rng: (1, win_length) if rng.random() < chance(skill) else (0, loss_length), chance
    )


def source_level(scene: Scene, rng: random.Random) -> Level:
    """As it would be read from the source's ten summaries."""
    points, each = [], scene.source_episodes // _SUMMARIES
    for summary in (0, _SUMMARIES - 2, _SUMMARIES - 1):  # the others are not read
        progress = (summary + np.arange(each) / each) / _SUMMARIES
        skills = progress if scene.source_rises else np.minimum(2 * progress, 1)
        returns, lengths = zip(*(scene.draw(skill, rng) for skill in skills.tolist()), strict=True)
        values, step = (
            scene.reward(0) + scene.scale * np.array(returns, float),
            (summary + 1) * each * LENGTH_OF_EPISODE,
        )
        tally = Tally(each, float(values.mean()), float(each * values.var()), values.min(), values.max())
        scalars = {REWARD: tally.mean, LENGTH: sum(lengths) / each - 1}
        points.append(Point(step, 0.0, scalars, {f"{REWARD}_hist": tally}))
    return Record(points).level(step, {})


@dataclass
class Guesses:
    """Mappings in a row, each as unlike another as it is far from it."""

    skills: Sequence[float]
    is_doubtful: bool = True
    keeps_shapes: bool = False
    is_stated: bool = False
    has_seen_enough: bool = True

    def look(self) -> Candidates:
        places = np.arange(len(self.skills))
        return Candidates(np.ones(len(places)), np.minimum(np.abs(places[:, None] - places) / 12, 1))

    def forget(self) -> None:
        pass

    def describe(self, guesses: Sequence[int]) -> list[str]:
        return [f"or guess {guess}" for guess in guesses]

    def loses_nothing(self, guess: int) -> bool:
        return True

    def has_other_method(self, guess: int) -> bool:
        return False

    def as_yaml(self, guess: int) -> list[str]:
        return [f"guess {guess}"]


@dataclass
class Run:
    scene: Scene
    agents: int
    rules: Rules
    rng: random.Random
    skill: Callable[[int], float]  # the agent's, at a step
    level: Level | None = None
    others: dict[int, float] = field(default_factory=dict)  # the skill of each other player
    taught_until: int = 0
    step: int = 0
    episodes: int = 0

    def __post_init__(self) -> None:
        self.supervisor = Supervisor("Agent", self.rules, self.level)
        self.others = {RANDOM: 0.0} | self.others
        self._skipped = 0

    @property
    def lesson(self) -> Lesson:
        """The second is harder: its returns are lower by the whole skill."""
        is_last = 2 * self.step >= self.rules.max_steps
        return Lesson({"level": int(is_last)}, is_last) if self.scene.has_curriculum else NO_CURRICULUM

    def commands(self) -> Iterator[Command]:
        """Until `max_steps`."""
        events = [self._begin(agent, 0) for agent in range(self.agents)]
        heapq.heapify(events)
        yield from self._review()
        while self.step < self.rules.max_steps:
            now, due = events[0][0], []
            while events and events[0][0] == now:
                due.append(heapq.heappop(events))
            going_on = [self._advance(*event) for event in due]
            yield from self._review()
            for (_, agent, *_), event in zip(due, going_on, strict=True):
                heapq.heappush(events, event or self._begin(agent, now))
        yield from self._review(is_last=True)

    def _review(self, is_last: bool = False) -> Iterator[Command]:
        is_teaching = self.step < self.taught_until
        status = Status(
            self.step, self._skipped, is_teaching, not is_teaching, faces_source=True, lesson=self.lesson
        )
        for command in self.supervisor.review(status, is_last):
            if isinstance(command, Restart) and command.guess in self.others:
                self.skill = lambda step, skill=self.others[command.guess]: skill  # type: ignore[misc]
            yield command

    def _begin(self, agent: int, now: int) -> tuple[int, int, int, int, float]:
        """An event: its time, the agent, the steps until then and after, and the reward at their end."""
        player = self.supervisor.ledger.player(agent, 0, self.supervisor.player)
        value, length = self.scene.draw(
            self.skill(self.step) if player == AGENT else self.others[player], self.rng
        )
        self._skipped += length * (player != AGENT)
        reward = self.scene.reward(value - sum(self.lesson.numbers.values()))
        steps = min(length, LENGTH_OF_EPISODE)
        return now + steps, agent, steps, length - steps, reward

    def _advance(
        self, now: int, agent: int, steps: int, left: int, reward: float
    ) -> tuple[int, int, int, int, float] | None:
        ledger = self.supervisor.ledger
        ledger.earn(agent, 0.0 if left else reward, steps=steps)
        self.step += steps
        if left:
            steps = min(left, LENGTH_OF_EPISODE)
            return now + steps, agent, steps, left - steps, reward
        self.episodes += 1
        if agent >= math.floor(self.scene.endless * self.agents):
            ledger.end({agent: reward})
        return None
