"""Building blocks, initialised as ML-Agents initialises its own.

At 3DBall's size an update's time goes to Python and autograd, not to arithmetic. So these keep the number
of module calls and graph nodes low.
"""

from mlagents.torch_utils import torch
from mlagents.trainers.settings import ConditioningType, EncoderType
from mlagents.trainers.torch_entities.conditioning import ConditionalEncoder
from mlagents.trainers.torch_entities.layers import LSTM, Initialization, linear_layer
from mlagents.trainers.torch_entities.networks import ObservationEncoder
from mlagents_envs.base_env import ObservationSpec
from torch import Tensor, nn

from mlagents_transfer.config.layout import Layout


class Dense(nn.Module):
    """A linear layer whose weight is (inputs, outputs), which spares a transpose each way."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        gain: float = 1.0,
        init: Initialization = Initialization.KaimingHeNormal,
    ) -> None:
        super().__init__()
        stock = linear_layer(inputs, outputs, kernel_init=init, kernel_gain=gain)
        self.weight = nn.Parameter(stock.weight.detach().T.clone(memory_format=torch.contiguous_format))
        self.bias = stock.bias
        self._weights = (self.weight, self.bias)  # a module is slow to look up its parameters

    def __call__(self, x: Tensor) -> Tensor:
        weight, bias = self._weights
        return torch.addmm(bias, x, weight)


class MLP(nn.ModuleList):
    """`layers` swish layers, possibly none. `size` is the width of the result."""

    def __init__(self, inputs: int, layers: int, units: int) -> None:
        super().__init__(Dense(units if index else inputs, units) for index in range(layers))
        self.size = units if layers else inputs

    def __call__(self, x: Tensor) -> Tensor:
        for layer in self:
            x = nn.functional.silu(layer(x), inplace=not torch.is_grad_enabled())
        return x


class Body(nn.Module):
    """Stock's `NetworkBody` on normalised observations, without its memory. `size` is the result's width."""

    def __init__(
        self,
        sensors: list[ObservationSpec],
        layout: Layout,
        layers: int,
        action_size: int = 0,
    ) -> None:
        super().__init__()
        self.sensors = ObservationEncoder(sensors, layout.hidden_units, EncoderType(layout.vis_encode_type))
        self._only_vectors = all(len(sensor.shape) == 1 for sensor in sensors)
        inputs, goals = self.sensors.total_enc_size + action_size, self.sensors.total_goal_enc_size
        self._conditioned = goals > 0 and layout.goal_conditioning_type == ConditioningType.HYPER.value
        if self._conditioned:
            self.hidden = ConditionalEncoder(inputs, goals, layout.hidden_units, layers, 1)
        else:
            self.hidden = MLP(inputs, layers, layout.hidden_units)
        self.size = layout.hidden_units if layers else inputs

    def __call__(self, obs: list[Tensor], action: Tensor | None = None) -> Tensor:
        columns = obs if self._only_vectors else [self.sensors(obs)]
        columns = columns if action is None else [*columns, action]
        x = columns[0] if len(columns) == 1 else torch.cat(columns, dim=1)
        return self.hidden(x, self.sensors.get_goal_encoding(obs)) if self._conditioned else self.hidden(x)


class Tower(nn.Module):
    """What a policy or a critic has before its output layer.

    On the latent: an optional LSTM, then hidden layers. With `sensors` it is stock's network instead:
    hidden layers on the observations, then an optional LSTM.
    """

    def __init__(
        self,
        layout: Layout,
        layers: int,
        sensors: list[ObservationSpec] | None = None,
        action_size: int = 0,
    ) -> None:
        super().__init__()
        self.body = None if sensors is None else Body(sensors, layout, layers, action_size)
        size = layout.latent_size if self.body is None else self.body.size
        self.lstm = LSTM(size, layout.memory_size) if layout.memory_size else None
        size = layout.memory_size // 2 or size
        self.hidden = MLP(size + action_size, layers, layout.hidden_units) if self.body is None else None
        self.size = size if self.hidden is None else self.hidden.size

    def __call__(
        self, obs: list[Tensor], z: Tensor | None, memory: Tensor | None, action: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """Rows are whole sequences, one after another; `memory` is (1, sequences, memory_size)."""
        x = z if self.body is None else self.body(obs, action)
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
