"""Every episode once, with who played it, in the order in which they began.

In the order of their ends, short episodes would crowd out long ones.

Where episodes do not end, the ledger counts stretches of equal length in their place, and a stretch's total
is its reward for each `RATE_STEPS` steps. Time is measured in decisions of one agent.
"""

import itertools
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any

AGENT = -1  # the player that is being trained
RATE_STEPS = 1000

# How long an episode is waited for. Unity's examples end theirs within the first, at their Max Step.
_MIN_WAIT, MAX_WAIT = 1000, 10_000
_WAIT_FACTOR = 4  # on the longest episode known
_STRETCH = 250  # the median episode of public runs
_TIME_BETWEEN_CHECKS = 50


@dataclass(eq=False, slots=True)
class Episode:
    """Groupmates share their rewards, so they have one player and count as one episode."""

    player: int
    number: int  # of those that began before it
    began: float
    total: float = 0.0  # once it is over
    steps: int = 0
    is_over: bool = False
    counts: bool = True
    agents: int = 0  # that have joined it
    playing: int = 0  # of those
    reward: float = 0.0  # of all of them
    group_reward: float = 0.0


@dataclass(slots=True)
class _Seat:
    """An agent, from its episode's first decision to its end."""

    episode: Episode
    group: Hashable
    began: float


class Ledger:
    def __init__(self, usual_length: float | None = None, is_contest: bool = False) -> None:
        """In a contest an episode is a game, and its total is the result."""
        self.is_contest = is_contest
        self.by_rate = False
        self.is_endless = False  # for certain. Before that, episodes may only be long.
        self.longest = usual_length or 0.0
        self.has_group_rewards = False
        self.begun = 0
        self.agents = 0  # the most at once
        self._ended: list[Episode] = []
        self._stretch = max(usual_length or 0, _STRETCH)
        self._seats: dict[Hashable, _Seat] = {}
        self._unsettled: defaultdict[int, deque[Episode]] = defaultdict(deque)  # by player
        self._of_group: dict[Hashable, Episode] = {}
        self._spare: list[Episode] = []  # stretches whose agents have left
        self._groups_end = False  # in some scenes a group goes on for ever, and its agents come and go
        self._time = self._checked_at = self._switched_at = 0.0
        self._time_in_ended = 0.0  # of the episodes that have ended since the switch to rates

    def unsettled(self, player: int) -> int:
        return len(self._unsettled.get(player, ()))

    def player(self, agent: Hashable, group: Hashable, choose: Callable[[], int]) -> int:
        """Who makes this agent's next decision. `choose` names the player of a new episode."""
        seat = self._seats.get(agent)
        if seat is None:
            seat = self._seats[agent] = _Seat(self._join(group, choose), group, self._time)
            self.agents = max(self.agents, len(self._seats))
        elif self.by_rate:
            episode = seat.episode
            if not episode.is_over and episode.steps >= self._stretch * episode.agents:
                self._close(episode)
            if episode.is_over:
                seat.episode = self._join(group, choose)
        return AGENT if seat.episode.is_over else seat.episode.player

    def earn(self, agent: Hashable, reward: float, group_reward: float = 0.0, steps: int = 1) -> None:
        """As in training, a reward that comes before an episode's first action does not count."""
        if (seat := self._seats.get(agent)) is None:
            return
        if self._time - self._checked_at >= _TIME_BETWEEN_CHECKS:  # here, since no agent is between episodes
            self._check_lengths()
        self._time += steps / len(self._seats)
        episode = seat.episode
        episode.steps += steps
        episode.reward += reward
        if group_reward:
            self.has_group_rewards = True
            episode.group_reward += group_reward / episode.playing

    def end(self, results: Mapping[Any, float]) -> None:
        """All agents that end in one step, after its rewards. Each has its result as a game: 1, 0 or -1."""
        seats = [(self._seats.pop(agent), results[agent]) for agent in results if agent in self._seats]
        going_on = {seat.group for seat in self._seats.values()} if self._of_group else set()
        for seat, result in seats:
            episode, length = seat.episode, self._time - seat.began
            if length <= MAX_WAIT:
                self.longest = max(self.longest, length)
                self._time_in_ended += length
            episode.playing -= 1
            left_early = bool(seat.group) and seat.group in going_on
            if not left_early:
                self._groups_end = True
                self._of_group.pop(seat.group, None)
            if episode.playing or episode.is_over:
                continue
            if self.by_rate:
                self._spare.append(episode)
            else:  # one that leaves early misses the rest of its group's rewards
                episode.counts = not (left_early and self._groups_end)
                self._close(episode, result)

    def settled(self) -> list[Episode]:
        """Those that are over, and that no earlier one of their player's is still keeping waiting."""
        found = []
        for queue in self._unsettled.values():
            while queue and queue[0].is_over:
                found.append(queue.popleft())
        return [episode for episode in found if episode.counts]

    def ended(self) -> list[Episode]:
        """Since the last call, in the order of their ends. No mean may be taken of these."""
        ended, self._ended = self._ended, []
        return ended

    def forget(self, *players: int) -> None:
        """Count no episode that has begun by now, of these players or of any. They are still played out."""
        for player in players or list(self._unsettled):
            self._unsettled.pop(player, None)

    def reset(self) -> None:
        """The scene has cut all episodes short. Those that ended before them would be the short ones."""
        for player, queue in self._unsettled.items():
            self._unsettled[player] = deque(itertools.takewhile(lambda episode: episode.is_over, queue))
        self._seats.clear()
        self._of_group.clear()
        self._spare.clear()

    def _join(self, group: Hashable, choose: Callable[[], int]) -> Episode:
        mates = self._of_group.get(group)
        if mates is not None and not mates.is_over and mates.playing == mates.agents:
            episode = mates
            episode.agents += 1
        elif mates is None and self._spare:
            episode = self._spare.pop()
            episode.agents = 1
        else:
            player = choose() if mates is None or mates.is_over else mates.player
            episode = Episode(player, self.begun, self._time, agents=1)
            self.begun += 1
            self._unsettled[player].append(episode)
        episode.playing += 1
        if group:
            self._of_group[group] = episode
        return episode

    def _close(self, episode: Episode, result: float = 0.0) -> None:
        self._ended.append(episode)
        episode.is_over = True
        episode.total = result if self.is_contest else episode.reward / episode.agents + episode.group_reward
        if self.by_rate:
            episode.total *= RATE_STEPS * episode.agents / max(episode.steps, 1)

    def _check_lengths(self) -> None:
        self._checked_at = self._time
        wait = min(max(_WAIT_FACTOR * self.longest, _MIN_WAIT), MAX_WAIT)
        ages = sorted(self._time - seat.began for seat in self._seats.values())
        usual_age = ages[(len(ages) - 1) // 2] if ages else 0.0
        self.is_endless |= usual_age > MAX_WAIT
        have_ended = self._time_in_ended > len(ages) * (self._time - self._switched_at) / 2
        by_rate = usual_age > wait or (self.by_rate and (self.is_endless or not have_ended))
        if by_rate != self.by_rate and not self.is_contest:
            self._switch()
        for queue in self._unsettled.values():
            for episode in queue:
                if self._time - episode.began <= wait + self.by_rate * self._stretch:
                    break
                if not episode.is_over:  # it counts with what it has earned so far
                    episode.counts = not self.by_rate
                    self._close(episode)

    def _switch(self) -> None:
        for episode in [*self._spare, *(seat.episode for seat in self._seats.values())]:
            episode.is_over = True
        self._spare.clear()
        self.forget()
        self.by_rate = not self.by_rate
        self._switched_at, self._time_in_ended = self._time, 0.0
