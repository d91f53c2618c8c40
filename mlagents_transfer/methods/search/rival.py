"""Under self-play, the source as an opponent."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mlagents_envs.base_env import ActionTuple, DecisionSteps

from mlagents_transfer.checkpoint.mappings import mapping_state, read_mapping
from mlagents_transfer.methods.teach.teacher import Teacher
from mlagents_transfer.scene.mapping import SceneMapping


class Rival:
    """An `Observer` that acts in the place of an opposing team's policy."""

    def __init__(self, player: Teacher, mapping: SceneMapping, unseen: Sequence[int]) -> None:
        """`unseen` are the scene's sensors that the mapping does not count."""
        self._player, self.mapping, self._unseen = player, mapping, list(unseen)

    @classmethod
    def from_state(cls, state: dict[str, Any], seed: int) -> "Rival":
        mapping = read_mapping(state["mapping"])
        return cls(
            Teacher.from_state(state["player"], seed, mapping.actions.source), mapping, state["unseen"]
        )

    def state_dict(self) -> dict[str, Any]:
        return {
            "player": self._player.state_dict(),
            "mapping": mapping_state(self.mapping),
            "unseen": self._unseen,
        }

    def decide(self, decisions: DecisionSteps, agent_ids: Sequence[str], actions: ActionTuple) -> None:
        obs = [values for index, values in enumerate(decisions.obs) if index not in self._unseen]
        allowed = None if decisions.action_mask is None else ~np.hstack(decisions.action_mask)
        mapped = self.mapping.actions
        played = self._player.act(
            self.mapping.source_obs(obs), mapped.source_mask(allowed, len(agent_ids)), agent_ids
        )
        actions.continuous[:] = mapped.scene_continuous(played.continuous)
        actions.discrete[:] = mapped.scene_discrete(played.discrete, allowed)

    def end_episodes(self, agent_ids: Sequence[str]) -> None:
        for agent_id in agent_ids:
            self._player.memories.pop(agent_id, None)

    def reset(self) -> None:
        self._player.memories.clear()
