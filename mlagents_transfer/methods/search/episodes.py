"""Whole episodes in the order in which they began. In the order of their ends, short ones would lead."""

import itertools
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass


@dataclass
class Episode:
    guess: int | None  # the mapping through which the source plays it; None if the agent does
    total: float = 0.0
    done: bool = False
    dropped: bool = False  # by a reset of the scene
    left_early: bool = False  # before its group's episode had ended, so that its total is not whole


def finished_returns(episodes: Iterable[Episode]) -> list[float]:
    """Up to the first that is still going."""
    counted = (episode for episode in episodes if not (episode.dropped or episode.left_early))
    return [episode.total for episode in itertools.takewhile(lambda episode: episode.done, counted)]


class EpisodeLog:
    """The main thread tells it of starts and ends. The rewards follow, perhaps on a trainer's thread."""

    def __init__(self) -> None:
        self.running: dict[str, Episode] = {}
        self._leaders: dict[Hashable, Episode] = {}  # by group: the one of its episodes that counts
        self._groups: dict[str, Hashable] = {}
        self._unsettled: defaultdict[str, deque[Episode]] = defaultdict(deque)

    def begin(self, agent_id: str, group: Hashable, new: Callable[[], Episode]) -> None:
        """Groupmates share their rewards, so they play through one guess and count as one episode."""
        episode = Episode(self._leaders[group].guess) if group in self._leaders else new()
        if group:
            self._groups[agent_id] = group
            self._leaders.setdefault(group, episode)
        self.running[agent_id] = episode
        self._unsettled[agent_id].append(episode)

    def end(self, agent_id: str) -> None:
        episode, group = self.running.pop(agent_id, None), self._groups.pop(agent_id, None)
        if group and self._leaders.get(group) is episode:
            del self._leaders[group]

    def goes_on(self, group: Hashable) -> bool:
        return group in self._groups.values()

    def reset(self) -> None:
        for episode in self.running.values():
            episode.dropped = True
        self.running.clear()
        self._leaders.clear()
        self._groups.clear()

    def add_reward(
        self, agent_id: str, reward: float, done: bool, left_early: bool = False
    ) -> Episode | None:
        """Returns the episode that it belongs to, if that is known."""
        queue = self._unsettled.get(agent_id, deque())
        while queue and queue[0].dropped:
            queue.popleft()
        if not queue:
            return None
        episode = queue.popleft() if done else queue[0]
        episode.total += reward
        episode.done, episode.left_early = done, left_early
        return episode

    @property
    def has_trials(self) -> bool:
        """Whether the source has played steps that the trainer has yet to hear of."""
        episodes = [episode for queue in list(self._unsettled.values()) for episode in list(queue)]
        return any(episode.guess is not None and not episode.dropped for episode in episodes)
