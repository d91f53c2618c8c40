"""The source's actions in the scene's terms."""

from collections.abc import Sequence

import numpy as np
from mlagents_envs.base_env import ActionTuple

from mlagents_transfer.methods.teach.teacher import Teacher
from mlagents_transfer.scene.mapping import SceneMapping


def play(
    source: Teacher,
    mappings: Sequence[tuple[SceneMapping, np.ndarray]],
    obs: Sequence[np.ndarray],
    allowed: np.ndarray | None,
    agent_ids: Sequence[str],
) -> ActionTuple:
    """Each mapping comes with the rows that go through it. The source runs once for all."""
    masks = [None if allowed is None else allowed[rows] for _, rows in mappings]
    inputs, source_masks = [], []
    for (mapping, rows), mask in zip(mappings, masks, strict=True):
        inputs.append(mapping.source_obs([values[rows] for values in obs]))
        source_masks.append(mapping.actions.source_mask(mask, len(rows)))
    order = np.concatenate([rows for _, rows in mappings])
    joined = [np.concatenate(sensor) for sensor in zip(*inputs, strict=True)]
    played = source.act(joined, np.concatenate(source_masks), [agent_ids[row] for row in order])
    scene, position = mappings[0][0].actions.scene, np.argsort(order)
    continuous = np.zeros((len(order), scene.continuous), np.float32)
    discrete = np.zeros((len(order), len(scene.branches)), np.int32)
    for (mapping, rows), mask in zip(mappings, masks, strict=True):
        continuous[rows] = mapping.actions.scene_continuous(played.continuous[position[rows]])
        discrete[rows] = mapping.actions.scene_discrete(played.discrete[position[rows]], mask)
    return ActionTuple(continuous, discrete)
