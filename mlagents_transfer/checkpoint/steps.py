"""Trajectories as alignment sees them: flat observations, actions as the scene got them, and rewards."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
from mlagents.torch_utils import torch
from torch import Tensor

_MOMENTS = 6  # along each side of a picture


def flat(values: Tensor) -> Tensor:
    """One row for each observation of a sensor.

    A picture becomes each channel's low Legendre moments. Unlike pixels, they change smoothly with motion.
    """
    if values.dim() == 4:
        down, across = (
            values.new_tensor(np.polynomial.legendre.legvander(np.linspace(-1, 1, size), _MOMENTS - 1) / size)
            for size in values.shape[2:]
        )
        values = down.T @ values @ across
    return values.flatten(1)


@dataclass(frozen=True)
class Steps:
    """One or more trajectories, end to end. Each has one more row of `obs` than it has steps."""

    obs: Tensor  # (steps + trajectories, values)
    actions: Tensor  # (steps, continuous + options): in [-1, 1], then one-hot
    rewards: Tensor  # (steps,)
    lengths: Tensor  # (trajectories,)
    began: Tensor  # (trajectories,): at the start of an episode
    ended: Tensor  # (trajectories,): in a terminal state, which a time-out is not

    @classmethod
    def join(cls, items: Sequence["Steps"], enough: float = np.inf) -> "Steps":
        """All items, or the first that make `enough` steps."""
        items = items[: 1 + sum(total < enough for total in itertools.accumulate(map(len, items)))]
        return cls(*(torch.cat([getattr(item, field.name) for item in items]) for field in fields(cls)))

    def __post_init__(self) -> None:
        steps, trajectories = len(self.rewards), len(self.lengths)
        flags = [(flags.shape, flags.dtype) for flags in (self.began, self.ended)]
        if (
            (self.obs.dim(), self.actions.dim(), self.rewards.dim()) != (2, 2, 1)
            or {self.obs.dtype, self.actions.dtype, self.rewards.dtype} != {torch.float32}
            or (len(self.obs), len(self.actions)) != (steps + trajectories, steps)
            or flags != [(self.lengths.shape, torch.bool)] * 2
        ):
            raise ValueError("its arrays do not fit each other")

    def followed_by(self, rest: "Steps") -> "Steps":
        """One trajectory out of two."""
        return Steps(
            torch.cat([self.obs[:-1], rest.obs]),
            torch.cat([self.actions, rest.actions]),
            torch.cat([self.rewards, rest.rewards]),
            self.lengths + rest.lengths,
            self.began,
            rest.ended,
        )

    def split(self) -> list["Steps"]:
        lengths = self.lengths.tolist()
        columns = [
            self.obs.split([length + 1 for length in lengths]),
            *(values.split(lengths) for values in (self.actions, self.rewards)),
            *(values.split([1] * len(lengths)) for values in (self.lengths, self.began, self.ended)),
        ]
        return [Steps(*parts) for parts in zip(*columns, strict=True)]

    def copy(self) -> "Steps":
        """So that it does not hold on to the arrays that it was split from."""
        return Steps(*(getattr(self, field.name).clone() for field in fields(self)))

    def __len__(self) -> int:
        return len(self.rewards)

    @cached_property
    def trajectory(self) -> Tensor:
        """The one that each step is in."""
        return torch.repeat_interleave(self.lengths)

    @cached_property
    def row(self) -> Tensor:
        """Each step's row of `obs`. The next observation is the row after it."""
        return torch.arange(len(self), device=self.obs.device) + self.trajectory

    @cached_property
    def left(self) -> Tensor:
        """The steps to the end of each step's trajectory, itself included."""
        return self.lengths.cumsum(0)[self.trajectory] - (self.row - self.trajectory)

    @cached_property
    def first(self) -> Tensor:
        """Whether a step is its episode's first."""
        return (self.left == self.lengths[self.trajectory]) & self.began[self.trajectory]

    @cached_property
    def terminal(self) -> Tensor:
        return (self.left == 1) & self.ended[self.trajectory]
