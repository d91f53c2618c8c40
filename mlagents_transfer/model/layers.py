"""Building blocks, initialised as ML-Agents initialises its own."""

from mlagents.torch_utils import torch
from mlagents.trainers.settings import ConditioningType, EncoderType, NetworkSettings
from mlagents.trainers.torch_entities.layers import LSTM, Initialization, Swish, linear_layer
from mlagents.trainers.torch_entities.networks import NetworkBody
from mlagents_envs.base_env import ObservationSpec
from torch import Tensor, nn

from mlagents_transfer.config.layout import Layout


def linear(inputs: int, outputs: int, gain: float = 1.0) -> nn.Module:
    return linear_layer(inputs, outputs, kernel_init=Initialization.KaimingHeNormal, kernel_gain=gain)


class MLP(nn.ModuleList):
    """`layers` swish layers, possibly none. `size` is the width of the result."""

    def __init__(self, inputs: int, layers: int, units: int) -> None:
        super().__init__(linear(units if index else inputs, units) for index in range(layers))
        self.size = units if layers else inputs

    def forward(self, x: Tensor) -> Tensor:
        for layer in self:
            x = nn.functional.silu(nn.functional.linear(x, layer.weight, layer.bias))
        return x


class Body(NetworkBody):
    """Stock's network on normalised observations, without its memory. `size` is the width of the result."""

    def __init__(
        self, sensors: list[ObservationSpec], layout: Layout, layers: int, action_size: int = 0
    ) -> None:
        settings = NetworkSettings(
            hidden_units=layout.hidden_units,
            num_layers=layers,
            vis_encode_type=EncoderType(layout.vis_encode_type),
            goal_conditioning_type=ConditioningType(layout.goal_conditioning_type),
        )
        super().__init__(sensors, settings, action_size)
        del self.processors  # an alias, which would store every camera's weights twice
        self.size = layout.hidden_units
        if layers == 0:
            self._body_endoder = nn.Identity()
            self.size = self.observation_encoder.total_enc_size + action_size
        # The same function as stock's Swish, in one kernel each way instead of five in all.
        for module in list(self.modules()):
            for name, child in module.named_children():
                if isinstance(child, Swish):
                    setattr(module, name, nn.SiLU())


class Tower(nn.Module):
    """What a policy or a critic has before its output layer.

    On the latent: an optional LSTM, then hidden layers. With `sensors` it is stock's network instead:
    hidden layers on the observations, then an optional LSTM.
    """

    def __init__(
        self, layout: Layout, layers: int, sensors: list[ObservationSpec] | None = None, action_size: int = 0
    ) -> None:
        super().__init__()
        self.body = None if sensors is None else Body(sensors, layout, layers, action_size)
        size = layout.latent_size if self.body is None else self.body.size
        self.lstm = LSTM(size, layout.memory_size) if layout.memory_size else None
        size = layout.memory_size // 2 or size
        self.hidden = MLP(size + action_size, layers, layout.hidden_units) if self.body is None else None
        self.size = size if self.hidden is None else self.hidden.size

    def forward(
        self, obs: list[Tensor], z: Tensor | None, memory: Tensor | None, action: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """Rows are whole sequences, one after another; `memory` is (1, sequences, memory_size)."""
        x = z if self.body is None else self.body(obs, action)[0]
        assert x is not None
        if self.lstm is not None:
            assert memory is not None
            # Unity passes (batch, 1, memory_size), which stock's LSTM transposes while it is exported.
            length = 1 if torch.jit.is_tracing() else len(x) // memory.shape[1]
            x, memory = self.lstm(x.reshape(-1, length, self.lstm.lstm.input_size), memory)
            x = x.reshape(-1, self.lstm.hidden_size)
        if self.hidden is not None:
            x = self.hidden(x if action is None else torch.cat([x, action], dim=1))
        return x, memory
