"""An earlier agent that acts through its mapping: an opponent under self-play, or a member of a pool."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mlagents_envs.base_env import ActionTuple, DecisionSteps, TerminalSteps

from mlagents_transfer.checkpoint.mappings import mapping_state, read_mapping
from mlagents_transfer.methods.search.player import play
from mlagents_transfer.methods.teach.teacher import Teacher
from mlagents_transfer.scene.mapping import SceneMapping


class Rival:
    """An `Observer` that acts in the place of an opposing team's policy."""

    def __init__(self, player: Teacher, mapping: SceneMapping, unseen: Sequence[int]) -> None:
        """`unseen` are the scene's sensors that the mapping does not count."""
        self.player, self.mapping, self._unseen = player, mapping, list(unseen)

    @classmethod
    def from_state(cls, state: dict[str, Any], seed: int) -> "Rival":
        mapping = read_mapping(state["mapping"])
        return cls(
            Teacher.from_state(state["player"], seed, mapping.actions.source), mapping, state["unseen"]
        )

    def state_dict(self) -> dict[str, Any]:
        return {
            "player": self.player.state_dict(),
            "mapping": mapping_state(self.mapping),
            "unseen": self._unseen,
        }

    @property
    def has_memory(self) -> bool:
        return self.player.has_memory

    def act(
        self, obs: Sequence[np.ndarray], allowed: np.ndarray | None, agent_ids: Sequence[str]
    ) -> ActionTuple:
        seen = [values for index, values in enumerate(obs) if index not in self._unseen]
        return play(self.player, [(self.mapping, np.arange(len(agent_ids)))], seen, allowed, agent_ids)

    def decide(self, decisions: DecisionSteps, agent_ids: Sequence[str], actions: ActionTuple) -> np.ndarray:
        allowed = None if decisions.action_mask is None else ~np.hstack(decisions.action_mask)
        played = self.act(decisions.obs, allowed, agent_ids)
        actions.continuous[:], actions.discrete[:] = played.continuous, played.discrete
        return np.zeros(len(agent_ids), int)

    def see(
        self, ended: TerminalSteps, ended_ids: Sequence[str], decisions: DecisionSteps, ids: Sequence[str]
    ) -> None:
        self.end_episodes(ended_ids)

    def end_episodes(self, agent_ids: Sequence[str]) -> None:
        for agent_id in agent_ids:
            self.player.memories.pop(agent_id, None)

    def reset(self) -> None:
        self.player.memories.clear()
