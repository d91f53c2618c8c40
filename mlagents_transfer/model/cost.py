"""Long work in slices, so that the scene is never kept waiting: the Editor gives up after a minute.

A job is a generator that yields the cost of each of its steps. Costs are worked out from sizes, not read
off a clock, so that one seed still gives one result.
"""

from collections.abc import Generator
from typing import TypeVar

from mlagents.torch_utils import default_device, torch
from mlagents_envs.base_env import BehaviorSpec
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from mlagents_transfer.model.actor import LatentActor

T = TypeVar("T")
Job = Generator[float, None, T]

# Costs are in seconds on one slow core.
SLICE = 2.0
_OVERHEAD = 0.001
_OPERATIONS_PER_SECOND = 15e9


def cost(operations: float) -> float:
    return _OVERHEAD + operations / _OPERATIONS_PER_SECOND


def dense_operations(module: nn.Module) -> int:
    """For one row of a forward pass. An update takes three times as many."""
    return 2 * sum(weight.numel() for weight in module.parameters())


def actor_operations(actor: LatentActor, spec: BehaviorSpec) -> int:
    """As `dense_operations`, but a convolution uses each weight many times."""
    obs = [torch.zeros(1, *sensor.shape, device=default_device()) for sensor in spec.observation_specs]
    if all(values.dim() == 2 for values in obs):
        return dense_operations(actor)
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        actor.network_body.encoder(obs)
    return max(counter.get_total_flops(), dense_operations(actor))


def run_slice(job: Job[None]) -> bool:
    """True once the job has ended."""
    spent = 0.0
    with torch.device(default_device()):
        for step_cost in job:
            spent += step_cost
            if spent >= SLICE:
                return False
    return True
