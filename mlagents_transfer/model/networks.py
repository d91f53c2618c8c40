"""All of one agent's networks, and which part each belongs to."""

from typing import Any

from mlagents.torch_utils import default_device
from mlagents_envs.base_env import BehaviorSpec
from torch import nn

from mlagents_transfer.config.layout import Layout, Part
from mlagents_transfer.config.settings import POCA, SAC
from mlagents_transfer.model.actor import LatentActor
from mlagents_transfer.model.critic import Critic
from mlagents_transfer.model.latent_models import LatentModels
from mlagents_transfer.model.team_critic import TeamCritic


def actor_parts(actor: LatentActor) -> dict[Part, nn.Module]:
    body = actor.network_body
    policy = nn.ModuleDict({"tower": body.tower, "actions": actor.action_model})
    return {Part.NORMALIZER: body.normalizers, Part.ENCODER: body.encoder, Part.POLICY: policy}


class Networks:
    def __init__(self, actor: LatentActor, spec: BehaviorSpec, layout: Layout, signals: list[str]) -> None:
        actions, body = spec.action_spec, actor.network_body
        self.actor, self.normalizers, self.encoder = actor, body.normalizers, body.encoder
        names = ["v", "q1", "q2"] if layout.trainer_type == SAC else ["v"]
        if layout.trainer_type == POCA:
            self.critics = nn.ModuleDict({"v": TeamCritic(spec, layout, signals)})
        else:
            self.critics = nn.ModuleDict(
                {name: Critic(spec, layout, signals, q=name != "v") for name in names}
            )
        self.models = LatentModels(int(actions.continuous_size + sum(actions.discrete_branches)), layout)
        self.critics.to(default_device())
        self.models.to(default_device())
        modules: dict[Part, Any] = actor_parts(actor) | {
            Part.VALUE: self.critics,
            Part.ACTION: self.models.action_encoder,
            Part.DYNAMICS: self.models.dynamics,
            Part.REWARD: self.models.reward,
            Part.INVERSE: self.models.inverse,
        }
        self.parts: dict[Part, nn.Module] = {part: modules[part] for part in layout.parts}

    def trainable(self, *parts: Part) -> dict[str, nn.Parameter]:
        """The weights of those parts that exist and are not frozen, by a name that is stable across runs."""
        return {
            f"{part.name.lower()}.{name}": weight
            for part in parts
            if part in self.parts
            for name, weight in self.parts[part].named_parameters()
            if weight.requires_grad
        }
