"""Find the mapping by trying it: the source itself plays whole episodes through each guess."""

import math
import threading
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import replace
from enum import Enum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from mlagents_envs.base_env import ActionTuple

from mlagents_transfer.methods.search.control import RANDOM, Control
from mlagents_transfer.methods.search.episodes import Episode, finished_returns
from mlagents_transfer.methods.search.matches import describe_games
from mlagents_transfer.methods.search.player import play
from mlagents_transfer.methods.search.posterior import Belief, believe, distances_of, next_trials
from mlagents_transfer.methods.search.report import figure
from mlagents_transfer.methods.search.verdict import (
    MIN_EPISODES,
    beats,
    is_far_below,
    plays_as_source,
    standard_error,
    surely_plays_as_source,
)
from mlagents_transfer.methods.teach.teacher import Teacher
from mlagents_transfer.methods.transfer import Transfer
from mlagents_transfer.scene.guesses import Guess, guess_mappings
from mlagents_transfer.scene.mapping import SceneMapping, as_yaml
from mlagents_transfer.scene.statistics import ColumnStatistics
from mlagents_transfer.sources.level import Level

_CONTROL_EPISODES = 12
_DEFAULT_EPISODES = 400
_EPISODES_PER_AGENT = 4
_LEADER_EPISODES = 10
# Under self-play. A win or a loss says less than a return.
_CONTROL_GAMES = 40
_LEADER_GAMES = 30
_GAMES_AGAINST_CONTROL = 80  # with fewer, an unlucky source looks no better than random actions
_PATIENCE = 160  # episodes without a better mapping
_PATIENCE_PER_GUESS = 16
_DOUBTFUL_COST = 1.0
_TOLERATED_REGRET = 0.08  # as a share of the gap between poor play and good
_REPLAN_EVERY = 16
_ROWS_PER_STEP = 16
_MAX_ROWS = 4000


def is_doubtful(transfer: Transfer) -> bool:
    """Whether the shapes show an edit, or several sensors alike, and leave more than one guess."""
    others = transfer.guesses[1:]
    return bool(others) and (not transfer.mapping.keeps_shapes or others[0].cost < _DOUBTFUL_COST)


def is_worth_trying(transfer: Transfer, level: Level | None) -> bool:
    keys = transfer.settings.hyperparameters
    stated = len(transfer.guesses) == 1 and (keys.sensor_map or keys.action_map)
    if stated or keys.search_episodes == 0 or transfer.is_untrained:
        return False
    # Under self-play there is no return by which a first guess could pass.
    return level is not None or is_doubtful(transfer) or transfer.settings.self_play is not None


class Stage(Enum):
    CHECKING = "checking"  # whether the first guess plays as well as the source did
    SEARCHING = "searching"
    CONTROL = "control"  # no mapping has kept the skill. Are random actions better?
    DONE = "done"


class _Record(NamedTuple):
    """The best return so far, and after how many episodes it came."""

    value: float
    episodes: int


class MappingSearch:
    """Guess 0 is the one that the run started with."""

    def __init__(self, transfer: Transfer, level: Level | None, seed: int) -> None:
        self.transfer, self.level, self._seed = transfer, level, seed
        self.stage = Stage.CHECKING
        self.guesses = [transfer.guess]
        self.winner = 0
        self._episodes: defaultdict[int, list[Episode]] = defaultdict(list)
        self._is_contest = transfer.settings.self_play is not None  # a return is then a game's result
        self.control = Control(
            transfer.agent.actions, _CONTROL_GAMES if self._is_contest else _CONTROL_EPISODES, seed
        )
        self._leader_episodes = _LEADER_GAMES if self._is_contest else _LEADER_EPISODES
        self._mappings = [transfer.mapping]
        self._planned: deque[int] = deque()
        self._rows: list[list[np.ndarray]] = []
        self._agents = 1
        self._record = _Record(-math.inf, 0)
        self._distances = np.zeros((1, 1))
        self._lock = threading.Lock()  # a threaded trainer reviews while the main thread plays

    @cached_property
    def _player(self) -> Teacher:
        source = self.transfer.mapped_source
        return Teacher(source.export(), self._seed, source.actions)

    @property
    def mapping(self) -> SceneMapping:
        return self._mappings[self.winner]

    def returns(self, guess: int) -> list[float]:
        return finished_returns(self._episodes.get(guess, ()))

    def describe_start(self) -> str:
        if self._is_contest:
            return (
                f"the likeliest of {len(self.guesses) - 1} other mappings now play against the first guess."
            )
        source = f"ended at {figure(self.level.final)}" if self.level else "left no record of its return"
        return (
            f"the first guess at the mapping has a return of {figure(np.mean(self.returns(0)))}, and the "
            f"source {source}. It now tries the likeliest of {len(self.guesses) - 1} others."
        )

    def describe_end(self) -> list[str]:
        """Empty if the mapping needs no comment."""
        paste, guess = "To skip this in future, write it under hyperparameters:", self.guesses[self.winner]
        if len(self._episodes) > 1:
            verdict = "this one is best" if self.winner else "none is clearly better than the first"
            episodes = sum(map(len, self._episodes.values()))
            tried = f"of {len(self._episodes)} mappings, tried in {episodes} episodes"
            returns = self.returns(self.winner)
            result = (
                f"and it {describe_games(returns)}"
                if self._is_contest
                else f"with a return of {figure(np.mean(returns))}"
            )
            return [f"{tried}, {verdict}, {result}. {paste}", *as_yaml(guess)]
        if self.transfer.mapping.keeps_shapes or not (
            self.level and plays_as_source(self.returns(0), self.level)
        ):
            return []
        return [f"the first guess at the mapping plays as well as the source did. {paste}", *as_yaml(guess)]

    def see(self, obs: Sequence[np.ndarray]) -> None:
        """A batch from the scene. Its statistics will order the guesses."""
        self._agents = max(self._agents, len(obs[0]))
        if self.stage is Stage.CHECKING and len(self._rows) * _ROWS_PER_STEP < _MAX_ROWS:
            self._rows.append(
                [values[:_ROWS_PER_STEP].copy() if values.ndim == 2 else values[:0] for values in obs]
            )

    def count_as_first(self, episode: Episode) -> None:
        """An episode of an agent that acts as the source does through guess 0."""
        self._episodes[0].append(episode)

    @property
    def wants_control(self) -> bool:
        return self.stage is Stage.CONTROL and self.control.wants_episode

    @property
    def wants_trial(self) -> bool:
        is_contest_control = self.stage is Stage.CONTROL and self._is_contest
        return self.stage is Stage.SEARCHING or self.wants_control or is_contest_control

    def forget_memory(self, agent_id: str) -> None:
        self._player.memories.pop(agent_id, None)

    def begin_trial(self) -> Episode:
        with self._lock:
            if self.wants_control:
                return self.control.begin()
            if self.stage is Stage.SEARCHING and not self._planned:
                self._plan()
            guess = self._planned.popleft() if self.stage is Stage.SEARCHING else self.winner
            self._episodes[guess].append(episode := Episode(guess))
        return episode

    def act(
        self,
        obs: Sequence[np.ndarray],
        allowed: np.ndarray | None,
        guesses: Sequence[int],
        agent_ids: Sequence[str],
    ) -> ActionTuple:
        """The source's actions in the scene's terms, each row through its own guess."""
        known = np.maximum(guesses, 0)
        mappings = [(self._mappings[guess], np.flatnonzero(known == guess)) for guess in dict.fromkeys(known)]
        actions = play(self._player, mappings, obs, allowed, agent_ids)
        if RANDOM in guesses:
            self.control.overrule(actions, np.flatnonzero(np.equal(guesses, RANDOM)), allowed)
        return actions

    def review(self) -> bool:
        """Move on to the next stage, if the episodes so far allow it. True if the search begins now."""
        with self._lock:
            if self.stage is Stage.CHECKING:
                self._check()
                return self.stage is Stage.SEARCHING
            if self.stage is Stage.SEARCHING:
                self._planned.clear()
                if self._is_settled():
                    self._end_trials()
            elif self.stage is Stage.CONTROL and self._has_controlled():
                self.stage = Stage.DONE
        return False

    def _has_controlled(self) -> bool:
        needed = _GAMES_AGAINST_CONTROL if self._is_contest else 0
        return self.control.is_complete and len(self.returns(self.winner)) >= needed

    def _end_trials(self) -> None:
        self.conclude()
        is_poor = self.level is not None and is_far_below(self.returns(self.winner), self.level)
        if is_poor or (self._is_contest and not self.winner):
            self.stage = Stage.CONTROL

    def conclude(self) -> None:
        """Another guess wins only if it is clearly better than the first."""
        if self.stage is Stage.SEARCHING and self._beats_first(leader := self._leader()):
            self.winner = leader
        self.stage = Stage.DONE

    def _check(self) -> None:
        returns = self.returns(0)
        reliable = self.level is not None and (not self.level.is_rough or self.transfer.mapping.keeps_shapes)
        if self.level is not None and reliable:
            judge = surely_plays_as_source if is_doubtful(self.transfer) else plays_as_source
            good = judge(returns, self.level)
        else:
            good = None if len(returns) < 2 * MIN_EPISODES else False
        if good:
            self.stage = Stage.DONE
        elif good is not None:
            self._list_guesses()
            if len(self.guesses) > 1:
                self.stage = Stage.SEARCHING
            else:
                self._end_trials()

    def _list_guesses(self) -> None:
        sensors = [np.concatenate(batches) for batches in zip(*self._rows, strict=True)]
        rows = {index: values for index, values in enumerate(sensors) if values.ndim == 2}
        live = {index: ColumnStatistics.of(values) for index, values in rows.items()}
        clues = replace(self.transfer.clues, rows=rows, scene_statistics=live)
        first, others = self.transfer.mapping, []
        self.guesses = [self.guesses[0]._replace(cost=1.0)]
        for guess in guess_mappings(clues):
            mapping = SceneMapping.read(guess, clues)
            if (mapping.links, mapping.actions) == (first.links, first.actions):
                self.guesses[0] = self.guesses[0]._replace(cost=guess.cost)
            elif not mapping.obstacles():
                others.append(guess)
        self._set_guesses(self.guesses + others)
        self._rows = []

    def _set_guesses(self, guesses: list[Guess]) -> None:
        mappings = [SceneMapping.read(guess, self.transfer.clues) for guess in guesses]
        self._distances = distances_of(mappings)
        self._mappings, self.guesses = [self.transfer.mapping, *mappings[1:]], guesses

    def _results(self) -> dict[int, list[float]]:
        return {guess: returns for guess in list(self._episodes) if (returns := self.returns(guess))}

    def _belief(self) -> Belief:
        costs = np.array([guess.cost for guess in self.guesses])
        return believe(costs, self._distances, self._results(), self.level, self._is_attainable())

    def _is_attainable(self) -> bool:
        """An edit has shown itself, and lost nothing. Otherwise rewards or physics may be to blame."""
        leader = self._leader()
        is_edited = not self._mappings[0].keeps_shapes or self._beats_first(leader)
        return is_edited and self._mappings[leader].loses_nothing

    def _beats_first(self, guess: int) -> bool:
        return beats(self.returns(guess), self.returns(0), 3 if self._is_contest else 2)

    def _leader(self) -> int:
        """The best of those that have played enough to be believed."""
        results = self._results()
        enough = [guess for guess in results if len(results[guess]) >= MIN_EPISODES or guess == 0]
        return max(
            enough, key=lambda guess: np.mean(results[guess]) - standard_error(results[guess], self.level)
        )

    def _plan(self) -> None:
        played, playing = np.zeros((2, len(self.guesses)))
        for guess, episodes in self._episodes.items():
            played[guess] = sum(episode.done and not episode.left_early for episode in episodes)
            playing[guess] = sum(not (episode.done or episode.dropped) for episode in episodes)
        returns = self.returns(leader := self._leader())
        gains = self._belief().gains(float(np.mean(returns)) - standard_error(returns, self.level))
        chosen = next_trials(gains, played, playing, max(self._agents, _REPLAN_EVERY))
        # In a contest the first guess, too, needs enough games for its luck to even out.
        for guess in dict.fromkeys([leader, 0] if self._is_contest else [leader]):
            chosen = [guess] * int(self._leader_episodes - played[guess] - playing[guess]) + chosen
        for guess in set(chosen) - set(self._episodes):
            self._mappings[guess] = self._mappings[guess].with_estimates(self.transfer.clues.statistics)
        self._planned.extend(chosen)

    def _is_good_enough(self, guess: int) -> bool:
        """Where returns are noisy, even the first guess that has just failed may look like the source."""
        if self.level is None or self.level.is_rough:
            return False
        judge = plays_as_source if self._beats_first(guess) else surely_plays_as_source
        return bool(judge(self.returns(guess), self.level))

    def _is_settled(self) -> bool:
        budget = self.transfer.settings.hyperparameters.search_episodes
        budget = budget or max(_DEFAULT_EPISODES, _EPISODES_PER_AGENT * self._agents)
        results = self._results()
        played = sum(map(len, results.values()))
        leader = self._leader()
        returns = results[leader]
        if np.mean(returns) > self._record.value + standard_error(returns, self.level):
            self._record = _Record(float(np.mean(returns)), played)
        patience = max(min(_PATIENCE, _PATIENCE_PER_GUESS * len(self.guesses)), 2 * self._agents)
        if played >= min(budget, self._record.episodes + patience):
            return True
        if len(returns) < self._leader_episodes or len(results) == 1:
            return False
        if self._is_good_enough(leader):
            return True
        if self._is_contest and played < patience:
            return False
        belief = self._belief()
        regret = belief.gains(float(np.mean(returns)) - standard_error(returns, self.level) / 2).sum()
        return bool(regret < _TOLERATED_REGRET * belief.gap)

    def state_dict(self) -> dict[str, Any]:
        """With the source, since another mapping means another start. Unfinished episodes are lost."""
        return {
            "source": self.transfer.source.state_dict(),
            "stage": self.stage.value,
            "guesses": [tuple(guess) for guess in self.guesses],
            "returns": self._results(),
            "winner": self.winner,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.stage, self.winner = Stage(state["stage"]), int(state["winner"])
        self._set_guesses([Guess(*guess) for guess in state["guesses"]])
        for guess, returns in state["returns"].items():
            self._episodes[guess] = [Episode(guess, total, done=True) for total in returns]
            self._mappings[guess] = self._mappings[guess].with_estimates(self.transfer.clues.statistics)
