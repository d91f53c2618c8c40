"""A set of trajectories that does not favour short episodes.

The first trajectories to arrive are the quickest failures. So a cohort holds all those that start between
its opening and its closing, and waits for the slow ones.
"""

from mlagents_transfer.algorithms.rollout import Rollout

_PATIENCE = 3  # in `time_horizon`s of all agents. An agent may stop asking for decisions.


class Cohort:
    def __init__(self, under_way: set[str], time_horizon: int) -> None:
        """`under_way` is the policy's live set of the agents that have begun a trajectory."""
        self._under_way, self._time_horizon = under_way, time_horizon
        self._too_early = set(under_way)
        self._awaited: set[str] | None = None
        self._steps_to_wait = 0

    @property
    def closed(self) -> bool:
        return self._awaited is not None

    @property
    def complete(self) -> bool:
        return self.closed and (not self._awaited or self._steps_to_wait <= 0)

    def admits(self, rollout: Rollout) -> bool:
        """Call it once for each trajectory that arrives."""
        agent_id = rollout.agent_id
        if self._awaited is not None:
            self._steps_to_wait -= rollout.length
        if agent_id in self._too_early:
            self._too_early.remove(agent_id)
            return False
        if self._awaited is None:
            return True
        awaited = agent_id in self._awaited
        self._awaited.discard(agent_id)
        return awaited

    def close(self) -> None:
        if self._awaited is None:
            agents = set(self._under_way)
            self._awaited = agents - self._too_early
            self._steps_to_wait = _PATIENCE * self._time_horizon * (len(agents) + 1)
