"""Slow copies of networks: exponential moving averages of their weights."""

import copy

from torch import Tensor, nn


class EmaCopies:
    def __init__(self, tau: float) -> None:
        self.modules: dict[str, nn.Module] = {}
        self._tau = tau
        self._pairs: list[tuple[Tensor, Tensor]] = []

    def add(self, name: str, module: nn.Module) -> nn.Module:
        """A copy that follows `module`, and gets no gradient."""
        self.modules[name] = slow = copy.deepcopy(module).requires_grad_(False)
        self._pairs += zip(
            slow.parameters(), (weight.detach() for weight in module.parameters()), strict=True
        )
        return slow

    def refresh(self) -> None:
        for slow, original in self._pairs:
            slow.copy_(original)

    def follow(self) -> None:
        for slow, original in self._pairs:
            slow.lerp_(original, self._tau)
