"""Which episodes count for `Mean Reward`: the agent's own, and not a challenger's."""

from collections.abc import Iterable

from mlagents.trainers.stats import StatsReporter

from mlagents_transfer.algorithms.trajectories import Trajectories
from mlagents_transfer.sources.level import GROUP_REWARD, REWARD


class OwnEpisodes:
    def __init__(self) -> None:
        self._challenged: set[str] = set()  # the agents in whose episode a challenger has played
        self._own_steps = self._other_steps = 0  # since the last summary

    def challenger_plays(self, agent_ids: Iterable[str]) -> None:
        self._challenged.update(agent_ids)

    def add(self, batch: Trajectories, is_challengers: bool) -> list[bool]:
        """For each trajectory, whether its episode is still the agent's own."""
        flags = []
        for agent_id, length, done in zip(batch.agent_ids, batch.lengths.tolist(), batch.done, strict=True):
            is_own = not (is_challengers or agent_id in self._challenged)
            self._own_steps += length * is_own
            self._other_steps += length * (not is_own)
            if done:
                self._challenged.discard(agent_id)
            elif not is_own:
                self._challenged.add(agent_id)
            flags.append(is_own)
        return flags

    def before_summary(self, reporter: StatsReporter) -> None:
        """Where a challenger took most steps, the few other episodes would pass for a whole summary's."""
        if self._other_steps > self._own_steps:
            with StatsReporter.lock:
                for name in (REWARD, GROUP_REWARD):
                    StatsReporter.stats_dict[reporter.category].pop(name, None)
        self._own_steps = self._other_steps = 0

    def clear(self) -> None:
        self._challenged.clear()
