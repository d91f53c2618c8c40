"""Adam, given a loss instead of `.grad`.

Several optimisers share the encoder, so each asks for its own gradients. On small networks the
bookkeeping of `torch.optim.Adam` also costs ten times its arithmetic.
"""

from typing import Any

from mlagents.torch_utils import default_device, torch
from torch import Tensor, nn
from torch.optim.adam import adam

Gradients = tuple[Tensor | None, ...]

CONSTANTS: dict[str, Any] = {
    "beta1": 0.9,
    "beta2": 0.999,
    "eps": 1e-8,
    "weight_decay": 0.0,
    "amsgrad": False,
    "maximize": False,
}


def has_fused_kernel() -> bool:
    """CUDA has had one since torch 2.0, and the CPU since 2.4."""
    weight, gradient, mean, square = torch.zeros(4, 1, device=default_device())
    try:
        step = [torch.ones((), device=default_device())]
        torch._fused_adam_([weight], [gradient], [mean], [square], [], step, lr=0.0, **CONSTANTS)
    except (AttributeError, RuntimeError, TypeError):
        return False
    return True


def _laid_out_as(weight: Tensor, gradient: Tensor) -> Tensor:
    """The fused kernel needs equal strides, which `contiguous` does not give a one-channel convolution."""
    return gradient if gradient.stride() == weight.stride() else torch.empty_like(weight).copy_(gradient)


class Adam:
    """`scaled` weights move at `scale` times the learning rate."""

    def __init__(
        self,
        weights: dict[str, nn.Parameter],
        scaled: dict[str, nn.Parameter] | None = None,
        scale: float = 1.0,
    ) -> None:
        named = weights | (scaled or {})
        self.weights = list(named.values())
        self._moments = {
            name: (torch.zeros_like(weight), torch.zeros_like(weight)) for name, weight in named.items()
        }
        self._unscaled, self.scale = len(weights), scale
        self._fused = has_fused_kernel()
        self._step = torch.zeros((), device=default_device() if self._fused else "cpu")

    def minimize(self, loss: Tensor, learning_rate: float) -> None:
        self.apply(self.gradients(loss), learning_rate)

    def gradients(self, loss: Tensor, retain_graph: bool = False) -> Gradients:
        if not (self.weights and loss.requires_grad):
            return ()
        return torch.autograd.grad(loss, self.weights, retain_graph=retain_graph, allow_unused=True)

    def apply(self, gradients: Gradients, learning_rate: float) -> None:
        if not gradients:
            return
        self._step.add_(1)
        rows = list(zip(self.weights, gradients, self._moments.values(), strict=True))
        unscaled = len(rows) if self.scale == 1 else self._unscaled
        with torch.no_grad():
            for group, scale in ((slice(unscaled), 1.0), (slice(unscaled, None), self.scale)):
                used = [(w, _laid_out_as(w, g), *moments) for w, g, moments in rows[group] if g is not None]
                if used:
                    self._move([list(column) for column in zip(*used, strict=True)], learning_rate * scale)

    def _move(self, tensors: list[list[Tensor]], learning_rate: float) -> None:
        weights, gradients, means, squares = tensors
        if self._fused:
            steps = [self._step] * len(weights)
            torch._fused_adam_(weights, gradients, means, squares, [], steps, lr=learning_rate, **CONSTANTS)
        else:
            steps = [self._step - 1 for _ in weights]  # this function counts the step itself
            adam(weights, gradients, means, squares, [], steps, foreach=True, lr=learning_rate, **CONSTANTS)

    def forget(self) -> None:
        """After the weights were changed by hand, gradients have another size."""
        self._step.zero_()
        for mean, square in self._moments.values():
            mean.zero_()
            square.zero_()

    def state_dict(self) -> dict[str, Any]:
        return {"step": int(self._step), "moments": self._moments}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """A resumed run may train other parts than before. Their weights start with empty moments."""
        self._step.fill_(state["step"])
        for name, moments in self._moments.items():
            for moment, stored in zip(moments, state["moments"].get(name, ()), strict=False):
                moment.copy_(stored)
