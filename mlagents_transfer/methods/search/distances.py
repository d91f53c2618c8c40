"""How differently the source acts through each of several mappings."""

from collections.abc import Iterable, Sequence

import numpy as np
from mlagents.torch_utils import torch

from mlagents_transfer.scene.mapping import SceneMapping
from mlagents_transfer.sources.source import Source

_MAX_VALUES = 2**13  # for each mapping


def distances_of(source: Source, mappings: Iterable[SceneMapping], obs: Sequence[np.ndarray]) -> np.ndarray:
    """For each pair, on these observations of the scene, and for the action in which the two differ most.

    1 is as much as the source's actions differ from one step to another, so that a timid source counts
    as much as a bold one. For a branch, a difference is the chance of another choice.
    """
    from mlagents_transfer.model.graphs import Distributions  # late: stock runs load this package too

    policy, acts = Distributions(source.export(), source.sensors, source.actions), []
    for mapping in mappings:
        actions = mapping.actions
        obs = [
            x[: max(_MAX_VALUES // (actions.scene.continuous + sum(actions.scene.branches)), 16)] for x in obs
        ]
        means, chances = policy(mapping.source_obs(obs), actions.source_mask(None, len(obs[0])))
        acts.append(np.hstack([actions.scene_continuous(means), actions.scene_chances(chances) / 2]))
    sizes = [1] * actions.scene.continuous + list(actions.scene.branches)
    distances, usual = torch.zeros(len(acts), len(acts), device="cpu"), 1e-6
    for head in torch.from_numpy(np.array(acts, np.float32)).split(sizes, dim=2):
        rows = head.flatten(1)
        distances = torch.maximum(distances, torch.cdist(rows, rows, p=1))
        others = head.roll(len(obs[0]) // 3 + 1, dims=1).flatten(1)
        usual = max(usual, float((rows - others).abs().sum(1).max()))
    return distances.numpy() / usual
