"""How much an agent uses its inputs and actions."""

from collections.abc import Iterator, Sequence

import numpy as np
from mlagents.torch_utils import torch
from torch import Tensor

from mlagents_transfer.algorithms.experience import to_tensor
from mlagents_transfer.model.actor import LatentActor
from mlagents_transfer.scene.additions import NewAction, NewInput

_HARDLY = 0.1


@torch.no_grad()
def dependence(actor: LatentActor, obs: Sequence[np.ndarray], inputs: Sequence[NewInput]) -> float:
    """How far its actions move if these inputs come from other steps, where 1 is as far as if all do."""
    own = [*map(to_tensor, obs)]
    others = [values.roll(len(values) // 3 + 1, dims=0) for values in own]
    mixed = [values.clone() for values in own]
    for item in inputs:
        axis = 2 if own[item.sensor].dim() == 3 else 1
        mixed[item.sensor].movedim(axis, 0)[item.columns] = others[item.sensor].movedim(axis, 0)[item.columns]
    usual = _acts(actor, own)
    some, all_of_them = (float((_acts(actor, changed) - usual).abs().sum()) for changed in (mixed, others))
    return min(some / max(all_of_them, 1e-9), 1.0)


def value_shares(actor: LatentActor, obs: Sequence[np.ndarray]) -> list[np.ndarray]:
    """For each sensor, each value's share in how the actions vary, to first order."""
    inputs = [to_tensor(values).requires_grad_() for values in obs]
    with torch.enable_grad():
        acts = _acts(actor, inputs)
        signs = to_tensor(np.random.default_rng(0).choice([-1.0, 1.0], acts.shape))
        slopes = torch.autograd.grad(acts, inputs, signs)
    parts = [
        (slope.square().mean(0).cpu().numpy() * values.var(0)).ravel()
        for values, slope in zip(obs, slopes, strict=True)
    ]
    total = max(np.hstack(parts).sum(), 1e-30)
    return [part / total for part in parts]


def likeness(actor: LatentActor, other: LatentActor, obs: Sequence[np.ndarray]) -> float:
    """From 0 to 1, how far two actors rely on the same values, however sure of itself each one is."""
    ours, theirs = (np.hstack(value_shares(item, obs)) for item in (actor, other))
    return float(ours @ theirs / max(np.linalg.norm(ours) * np.linalg.norm(theirs), 1e-30))


@torch.no_grad()
def report(
    actor: LatentActor, obs: Sequence[np.ndarray], inputs: Sequence[NewInput], actions: Sequence[NewAction]
) -> Iterator[str]:
    for item in inputs:
        share = dependence(actor, obs, [item])
        verb = "hardly depend" if share < _HARDLY else "depend"
        yield f"{item.name}: its actions {verb} on that ({share:.0%} as much as on all of its inputs)"
    acts = _acts(actor, [*map(to_tensor, obs)])
    for action in actions:
        share = float(acts[:, action.places].abs().sum(1).mean())
        if action.places and action.places[0] < actor.action_spec.continuous_size:
            yield f"{action.name}: it uses {share:.0%} of its full strength"
        else:
            yield f"{action.name}: it chooses that in {share:.0%} of its steps"


def _acts(actor: LatentActor, obs: list[Tensor]) -> Tensor:
    """The mean continuous actions, and then each option's chance. Its memory is blank."""
    body, head, rows = actor.network_body, actor.action_model, len(obs[0])
    memory = obs[0].new_zeros(1, rows, body.memory_size) if body.memory_size else None
    options = int(sum(actor.action_spec.discrete_branches))
    policy = head.distribution(body(obs, memory)[0], obs[0].new_ones(rows, options) if options else None)
    return torch.cat([head.to_env(policy.mean), *(branch.exp() for branch in policy.branches)], dim=1)
