"""A challenger learns its new inputs faster than its old ones, so that it tries those first."""

import itertools
from collections.abc import Sequence

from mlagents.torch_utils import torch

from mlagents_transfer.algorithms.learner import Learner
from mlagents_transfer.checkpoint.manifest import encoded_width
from mlagents_transfer.model.booster import Booster, boosts_of
from mlagents_transfer.scene.additions import NewInput
from mlagents_transfer.scene.spec import sensors_of


def booster_for(learner: Learner, inputs: Sequence[NewInput]) -> Booster:
    """For the new values of vectors, in each plain first layer."""
    sensors = sensors_of(learner.policy.behavior_spec)
    starts = [0, *itertools.accumulate(encoded_width(sensor, learner.plan.layout) for sensor in sensors)]
    vectors = [item for item in inputs if len(sensors[item.sensor].shape) == 1]
    rows = [starts[item.sensor] + column for item in vectors for column in item.columns]
    weights = learner.networks.trainable(*learner.networks.parts)
    firsts = {
        name: torch.ones_like(w) for name, w in weights.items() if name.endswith("body.hidden.0.weight")
    }
    for marked in firsts.values():
        marked[rows] = 0
    return Booster(dict(weights), boosts_of(firsts))
