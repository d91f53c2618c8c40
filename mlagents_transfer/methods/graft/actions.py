"""Give a source's output layers the scene's actions.

The new ones start rare or quiet, so behaviour hardly changes.
"""

import re

from mlagents.torch_utils import torch
from torch import Tensor

from mlagents_transfer.checkpoint.reading import Weights
from mlagents_transfer.config.layout import Layout
from mlagents_transfer.methods.graft.inputs import Wiring
from mlagents_transfer.scene.actions import ActionMapping
from mlagents_transfer.scene.origins import Origins, places_of

_NEW_LOG_STD = -1.0
_NEW_OPTION_HANDICAP = 3.0  # in logits: a twentieth as likely as a typical old option
_BRANCH = re.compile(r"(?<=\.branches\.)\d+")


def action_wiring(actions: ActionMapping, start: int) -> Wiring:
    """The continuous actions as a Q network's inputs. It ignores a new one, and takes a lost one for 0."""
    return Wiring.of(places_of(actions.continuous, actions.source.continuous), start)


def map_policy(state: Weights, fresh: Weights, actions: ActionMapping) -> None:
    old = dict(state)
    for name, tensor in fresh.items():
        if not name.startswith("actions."):
            continue
        new = torch.zeros_like(tensor)
        if found := _BRANCH.search(name):
            origin, origins = actions.branches[int(found[0])], actions.options[int(found[0])]
            stored = None if origin is None else old[_BRANCH.sub(str(origin), name)]
            if stored is not None:
                new += stored.mean(0)
            if name.endswith("bias"):  # in a new branch, option 0 usually means "do nothing"
                new[1 if stored is None else 0 :] -= _NEW_OPTION_HANDICAP
        else:
            stored, origins = old.get(name), actions.continuous
            if name.endswith(("log_sigma", "log_sigma.bias")):
                new += _NEW_LOG_STD
        if stored is not None:
            _place(new, stored, origins, axis=-1 if name.endswith("log_sigma") else 0)
        state[name] = new


def map_critics(state: Weights, fresh: Weights, actions: ActionMapping, layout: Layout) -> None:
    """A Q network values a new option as the mean of the old ones."""
    # On the latent, the continuous actions are the last inputs of the first layer.
    first_layer = ".tower.hidden.0.weight" if layout.value_layers else ".heads."
    for name, tensor in fresh.items():
        if not name.startswith("q") or name not in state:
            continue
        if ".heads." in name:
            stored = state[name]
            state[name] = stored.mean(-1, keepdim=True).expand(*stored.shape[:-1], tensor.shape[-1]).clone()
            _place(state[name], stored, actions.option_origins(), axis=-1)
        if not layout.separate_value_net and first_layer in name and name.endswith("weight"):
            latent = len(tensor) - actions.scene.continuous
            inputs = Wiring.join([Wiring.of(range(latent)), action_wiring(actions, latent)])
            state[name] = inputs.fold(state[name], len(tensor))


def _place(new: Tensor, old: Tensor, origins: Origins, axis: int) -> None:
    for place, origin in enumerate(origins):
        if origin is not None:
            new.select(axis, place).copy_(old.select(axis, origin))
