"""The weights that a challenger starts from."""

import itertools
from collections.abc import Sequence

from mlagents.torch_utils import torch
from torch import Tensor

from mlagents_transfer.algorithms.learner import Learner
from mlagents_transfer.challengers.look_alike import Column, LookAlike
from mlagents_transfer.checkpoint.manifest import encoded_width
from mlagents_transfer.model.booster import Booster, boosts_of
from mlagents_transfer.scene.additions import NewInput
from mlagents_transfer.scene.spec import sensors_of


def loosen(learner: Learner) -> None:
    learner.loosen(inputs_kept=0.05, outputs_kept=0.3)


@torch.no_grad()
def stand_in(learner: Learner, look_alike: LookAlike) -> None:
    """It reads the new values as it read the old ones, and no longer reads those."""
    new, old = (_rows(learner, columns) for columns in (look_alike.new, look_alike.old))
    for weight in _first_layers(learner).values():
        weight[new] = weight[old]
        weight[old] = 0
    learner.weights_have_changed()


def booster_for(learner: Learner, inputs: Sequence[NewInput]) -> Booster:
    """A loosened challenger learns its new inputs faster than its old ones, so that it tries those first."""
    sensors = sensors_of(learner.policy.behavior_spec)
    vectors = [item for item in inputs if len(sensors[item.sensor].shape) == 1]
    rows = _rows(learner, [(item.sensor, column) for item in vectors for column in item.columns])
    weights = _first_layers(learner)
    marks = {name: torch.ones_like(weight) for name, weight in weights.items()}
    for marked in marks.values():
        marked[rows] = 0
    return Booster(weights, boosts_of(marks))


def _first_layers(learner: Learner) -> dict[str, Tensor]:
    """The plain ones, which have a row for each value of a vector."""
    weights = learner.networks.trainable(*learner.networks.parts)
    return {name: weight for name, weight in weights.items() if name.endswith("body.hidden.0.weight")}


def _rows(learner: Learner, columns: Sequence[Column]) -> list[int]:
    sensors = sensors_of(learner.policy.behavior_spec)
    starts = [0, *itertools.accumulate(encoded_width(sensor, learner.plan.layout) for sensor in sensors)]
    return [starts[sensor] + column for sensor, column in columns]
