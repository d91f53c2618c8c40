"""Give a source's output layers more actions.

The new ones start rare or quiet, so behaviour hardly changes.
"""

import itertools

from mlagents.torch_utils import torch
from torch import Tensor

from mlagents_transfer.checkpoint.reading import Weights
from mlagents_transfer.scene.spec import Actions

_NEW_LOG_STD = -1.0
_NEW_OPTION_HANDICAP = 3.0  # in logits: a twentieth as likely as a typical old option


def widen_policy(state: Weights, fresh: Weights) -> None:
    for name, tensor in fresh.items():
        old = state.get(name)
        if not name.startswith("actions.") or (old is not None and old.shape == tensor.shape):
            continue
        new = state[name] = torch.zeros_like(tensor)
        if name.endswith(("log_sigma", "log_sigma.bias")):
            new += _NEW_LOG_STD
        elif ".branches." in name:
            if old is not None:
                new += old.mean(0)
            if name.endswith("bias"):
                new[1:] -= _NEW_OPTION_HANDICAP  # in a new branch, option 0 usually means "do nothing"
        if old is not None:
            new[tuple(map(slice, old.shape))] = old


def widen_critics(state: Weights, fresh: Weights, old: Actions, new: Actions) -> None:
    """A Q network ignores a new continuous action, and values a new option as the mean of the old ones."""
    starts = itertools.accumulate(new.branches, initial=0)
    options = [
        start + option for start, size in zip(starts, old.branches, strict=False) for option in range(size)
    ]
    for name, tensor in fresh.items():
        stored = state.get(name)
        if not name.startswith("q") or stored is None:
            continue
        if ".heads." in name and old.branches != new.branches:
            wide = stored.mean(-1, keepdim=True).expand(*stored.shape[:-1], tensor.shape[-1]).clone()
            wide[..., options] = stored[..., : len(options)]
            stored = state[name] = wide
        if (
            len(stored) + new.continuous - old.continuous == len(tensor) > len(stored)
        ):  # actions are the last inputs
            state[name] = torch.cat([stored, torch.zeros_like(tensor[len(stored) :])])


def widen_temperature(stored: Tensor | None, old: Actions, new: Actions) -> Tensor | None:
    """A new kind of action gets the mean of the old coefficients."""
    if stored is None:
        return None
    continuous, branches = stored[: old.continuous > 0], stored[old.continuous > 0 :]
    gaps = (new.continuous > 0) - len(continuous), len(new.branches) - len(branches)
    return torch.cat([stored.mean().repeat(gaps[0]), continuous, branches, stored.mean().repeat(gaps[1])])
