"""All that acting needs, and so all that self-play copies and Unity receives."""

from mlagents.torch_utils import torch
from mlagents.trainers.settings import EncoderType, NetworkSettings
from mlagents.trainers.torch_entities.networks import SimpleActor
from mlagents_envs.base_env import ActionSpec, ObservationSpec
from torch import Tensor, nn

from mlagents_transfer.config.layout import Layout
from mlagents_transfer.config.settings import SAC
from mlagents_transfer.model.actions import ActionDistribution, ActionHead
from mlagents_transfer.model.encoder import Encoder, Normalizers
from mlagents_transfer.model.layers import Tower


class ActorBody(nn.Module):
    """Normaliser, encoder and policy tower, behind the interface of stock's `NetworkBody`."""

    def __init__(self, sensors: list[ObservationSpec], layout: Layout, deterministic: bool) -> None:
        super().__init__()
        self.memory_size = layout.memory_size
        self.deterministic = deterministic
        self.normalizers = Normalizers(sensors, layout.normalize)
        self.encoder = Encoder(sensors, layout)
        if layout.separate_policy_net:
            self.tower = Tower(layout, layout.num_layers, sensors)
        else:
            self.tower = Tower(layout, layout.policy_layers)

    def forward(
        self, inputs: list[Tensor], memories: Tensor | None = None, sequence_length: int = 1
    ) -> tuple[Tensor, Tensor | None]:
        obs, z = self.normalizers(inputs), None
        if self.tower.body is None:
            latent = self.encoder(obs)
            # An export has deterministic outputs, which a sampled latent would spoil.
            z = latent.mean if self.deterministic or torch.jit.is_tracing() else latent.sample()
        return self.tower(obs, z, memories)


class LatentActor(SimpleActor):
    """Stock's actor with our body, so that the export and behavioural cloning work on it unchanged."""

    def __init__(
        self,
        observation_specs: list[ObservationSpec],
        network_settings: NetworkSettings,
        action_spec: ActionSpec,
        layout: Layout,
    ) -> None:
        # Ours replaces the body that this builds, so it is the smallest that stock allows.
        super().__init__(
            observation_specs,
            NetworkSettings(hidden_units=1, num_layers=1, vis_encode_type=EncoderType.FULLY_CONNECTED),
            action_spec,
        )
        self.memory_size_vector.data.fill_(layout.memory_size)
        deterministic = network_settings.deterministic
        self.network_body = ActorBody(observation_specs, layout, deterministic)
        self.encoding_size = self.network_body.tower.size
        self.action_model = ActionHead(
            self.encoding_size, action_spec, layout.trainer_type == SAC, deterministic
        )

    def distribution(
        self, obs: list[Tensor], z: Tensor, action_mask: Tensor | None, memory: Tensor | None
    ) -> ActionDistribution:
        """The policy, for an update that has already normalised and encoded its observations."""
        return self.action_model.distribution(self.network_body.tower(obs, z, memory)[0], action_mask)
