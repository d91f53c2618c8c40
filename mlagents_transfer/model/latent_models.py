"""The models on the latent: what a source hands to its target."""

from mlagents.torch_utils import torch
from torch import Tensor, nn

from mlagents_transfer.config.layout import Layout
from mlagents_transfer.config.settings import ModelInput
from mlagents_transfer.model.encoder import LOG_STD_RANGE, Gaussian
from mlagents_transfer.model.layers import MLP, Dense


def _network(inputs: int, layers: int, outputs: int, layout: Layout, gain: float = 1.0) -> nn.Sequential:
    hidden = MLP(inputs, layers, layout.model_units)
    return nn.Sequential(hidden, Dense(hidden.size, outputs, gain))


class Dynamics(nn.Module):
    """Predicts the next latent: through tanh if that is bounded, and as a change to z if it has no limit."""

    def __init__(self, inputs: int, layout: Layout) -> None:
        super().__init__()
        self.bounded = layout.bounded
        self._predicts_change = not (layout.bounded or layout.unit_latent)
        self.hidden = MLP(inputs, layout.forward_layers, layout.model_units)
        self.mean = Dense(self.hidden.size, layout.latent_size, 0.1 if self._predicts_change else 1.0)
        self.log_std = Dense(self.hidden.size, layout.latent_size, 0.01) if layout.use_var_predict else None

    def forward(self, z: Tensor, z_and_action: Tensor) -> Gaussian:
        """The prediction before `squash`."""
        hidden = self.hidden(z_and_action)
        mean = z + self.mean(hidden) if self._predicts_change else self.mean(hidden)
        if self.log_std is None:
            return Gaussian(mean)
        # The likelihood's gradient is far larger than the squared error's, and would drown it.
        return Gaussian(mean, self.log_std(hidden.detach()).clamp(*LOG_STD_RANGE))

    def squash(self, prediction: Tensor) -> Tensor:
        return torch.tanh(prediction) if self.bounded else prediction

    def unsquash(self, z: Tensor) -> Tensor:
        return torch.atanh(z.clamp(-0.999, 0.999)) if self.bounded else z


class _Sum(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.sum(1, keepdim=True)


class LatentModels(nn.Module):
    """Actions come in as the scene received them: continuous ones in [-1, 1], then one-hot branches."""

    def __init__(self, action_size: int, layout: Layout) -> None:
        super().__init__()
        self.action_encoder: nn.Module = nn.Identity()
        self._input, encoded = ModelInput(layout.model_input), action_size
        if layout.action_layers >= 0:
            self.action_encoder = _network(
                action_size, layout.action_layers, layout.action_feature_size, layout
            )
            self.action_encoder.append(nn.Tanh())
            encoded = layout.action_feature_size
        inputs = {
            ModelInput.CONCAT: layout.latent_size + encoded,
            ModelInput.PER_ACTION: (layout.latent_size + 1) * (encoded + 1),
            ModelInput.PRODUCT: layout.latent_size,
        }[self._input]
        self.dynamics = Dynamics(inputs, layout)
        self.reward: nn.Module | None = None
        if layout.predict_return:
            is_product = self._input is ModelInput.PRODUCT
            self.reward = _Sum() if is_product else _network(inputs, layout.forward_layers, 1, layout, 0.1)
        self.inverse = None
        if layout.use_inverse_model:
            self.inverse = _network(
                2 * layout.latent_size, layout.inverse_layers - 1, action_size, layout, 0.1
            )

    def join(self, z: Tensor, action: Tensor) -> Tensor:
        """The input of the dynamics and reward models, from a latent and an encoded action."""
        if self._input is ModelInput.PRODUCT:
            return z * action
        if self._input is ModelInput.CONCAT:
            return torch.cat([z, action], dim=1)
        z, action = (nn.functional.pad(x, (0, 1), value=1.0) for x in (z, action))
        return (z[:, :, None] * action[:, None, :]).flatten(1)
