"""A higher learning rate, for a while, on the weights that read new inputs.

They start at zero beside weights that have grown for a whole run. At the usual rate a graft would learn to
use a new input more slowly than a fresh network does.
"""

import math

from torch import Tensor

_BOOST = 10.0  # for one new input. Several share it, since each also adds noise.


def boosts_of(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """What to add to each weight's rate, as a multiple of it. Call it just after the surgery."""
    boosts = {}
    for name, weight in weights.items():
        if weight.dim() > 1 and weight.any() and (new := weight == 0).any():
            inputs = new.sum().item() / _units(new)
            boosts[name] = new * max(_BOOST / math.sqrt(inputs) - 1, 0)
    return boosts


def _units(new: Tensor) -> int:
    """Our dense layers have their inputs first, and stock's layers their outputs."""
    return new.shape[1] if new.dim() == 2 and new.all(1).any() else new.shape[0]


class Booster:
    def __init__(self, weights: dict[str, Tensor], boosts: dict[str, Tensor]) -> None:
        self.boosts = {name: boosts[name].to(weights[name].device) for name in boosts if name in weights}
        self._weights = {name: weights[name].detach() for name in self.boosts}
        self._before = {name: weight.clone() for name, weight in self._weights.items()}

    def begin_step(self) -> None:
        """A return to the best model must not count as part of a step."""
        for name, weight in self._weights.items():
            self._before[name].copy_(weight)

    def lengthen_step(self, share: float) -> None:
        for name, weight in self._weights.items():
            weight.addcmul_(weight - self._before[name], self.boosts[name], value=share)
