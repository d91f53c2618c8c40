"""V and Q networks, on the latent or on the observations."""

from mlagents.torch_utils import torch
from mlagents.trainers.torch_entities.layers import Initialization
from mlagents_envs.base_env import BehaviorSpec
from torch import Tensor, nn

from mlagents_transfer.config.layout import Layout
from mlagents_transfer.model.layers import Dense, Tower


class Critic(nn.Module):
    """One head for each reward signal.

    As in stock, a Q network takes the continuous action in and has an output for each discrete option.
    """

    def __init__(self, spec: BehaviorSpec, layout: Layout, signals: list[str], q: bool = False) -> None:
        super().__init__()
        sensors = spec.observation_specs if layout.separate_value_net else None
        action_size = int(spec.action_spec.continuous_size) if q else 0
        self.tower = Tower(layout, layout.value_layers, sensors, action_size)
        outputs = max(int(sum(spec.action_spec.discrete_branches)), 1) if q else 1
        xavier = Initialization.XavierGlorotUniform
        self.heads = nn.ModuleDict({name: Dense(self.tower.size, outputs, init=xavier) for name in signals})

    def __call__(
        self, obs: list[Tensor], z: Tensor | None, memory: Tensor | None, action: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """Values of shape (batch, signals * outputs), and the memory after each sequence."""
        hidden, memory = self.tower(obs, z, memory, action)
        values = [head(hidden) for head in self.heads.values()]
        return values[0] if len(values) == 1 else torch.cat(values, dim=1), memory
