"""From observations to the latent z."""

from typing import NamedTuple

from mlagents.torch_utils import torch
from mlagents.trainers.torch_entities.encoders import Normalizer
from mlagents_envs.base_env import ObservationSpec
from torch import Tensor, nn

from mlagents_transfer.config.layout import Layout
from mlagents_transfer.model.layers import Body, Dense

NORMALIZER_STATE = ("normalization_steps", "running_mean", "running_variance")
LOG_STD_RANGE = (-7.0, 2.0)
# A latent that starts with unit noise hides the observation from the policy.
_INITIAL_LOG_STD = -3.0
_MIN_LENGTH = 1e-6


class Gaussian(NamedTuple):
    """`log_std` is None where the network is not variational."""

    mean: Tensor
    log_std: Tensor | None = None

    def sample(self) -> Tensor:
        if self.log_std is None:
            return self.mean
        return self.mean + torch.randn_like(self.mean) * self.log_std.exp()


class ColumnNormalizer(Normalizer):
    """Stock's, with a count for each column, so that a graft can add columns that start afresh."""

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.normalization_steps = torch.ones(size, dtype=torch.int64)


class Normalizers(nn.ModuleList):
    """One set of running statistics for each vector sensor, shared by all of an agent's networks."""

    def __init__(self, sensors: list[ObservationSpec], enabled: bool) -> None:
        super().__init__(
            ColumnNormalizer(sensor.shape[0]) if enabled and len(sensor.shape) == 1 else nn.Identity()
            for sensor in sensors
        )

    def __call__(self, obs: list[Tensor]) -> list[Tensor]:
        return [normalizer(x) for normalizer, x in zip(self, obs, strict=True)]


class Encoder(nn.Module):
    """Stock's body, then a projection if the layout has a `feature_size`."""

    def __init__(self, sensors: list[ObservationSpec], layout: Layout) -> None:
        super().__init__()
        self.body = Body(sensors, layout, layout.encoder_layers)
        self._is_unit = layout.unit_latent
        self.projection = Dense(self.body.size, layout.feature_size) if layout.feature_size else None
        self.log_std = Dense(self.body.size, layout.latent_size, 0.01) if layout.use_var_encoder else None

    def __call__(self, obs: list[Tensor]) -> Gaussian:
        """Normalised observations to a latent of shape (batch, latent_size)."""
        hidden = self.body(obs)
        if self.projection is None:
            return Gaussian(hidden)
        if self._is_unit:
            return Gaussian(nn.functional.normalize(self.projection(hidden), eps=_MIN_LENGTH))
        if self.log_std is None:
            return Gaussian(torch.tanh(self.projection(hidden)))
        return Gaussian(
            self.projection(hidden), (self.log_std(hidden) + _INITIAL_LOG_STD).clamp(*LOG_STD_RANGE)
        )
