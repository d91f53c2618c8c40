"""MA-POCA's critic (Cohen et al., 2022), made of stock's modules."""

from typing import NamedTuple

from mlagents.torch_utils import torch
from mlagents.trainers.settings import EncoderType, NetworkSettings
from mlagents.trainers.torch_entities.attention import ResidualSelfAttention
from mlagents.trainers.torch_entities.layers import LSTM, Initialization
from mlagents.trainers.torch_entities.networks import MultiAgentNetworkBody
from mlagents_envs.base_env import BehaviorSpec
from torch import Tensor, nn
from torch.nn import functional

from mlagents_transfer.config.layout import Layout
from mlagents_transfer.model.layers import Dense

_SMALL_GROUP = 8  # the two ways of attending cost the same at about this size
_MASKED_SCORE = -1e9


class Team(NamedTuple):
    """Each row's own agent comes first, and then its groupmates."""

    obs: list[Tensor]  # normalised; each (rows * agents, ...)
    absent: Tensor  # (rows, agents), with 1 where a place only pads the group
    actions: Tensor | None = None  # the groupmates': (rows, agents - 1, continuous + all options)


def _attend(stock: ResidualSelfAttention, entities: Tensor, absent: Tensor) -> Tensor:
    """What `stock` computes, in fewer operations. It avoids these for Unity, which gets no critic."""
    size, present = entities.shape[2], 1 - absent
    x = functional.layer_norm(entities, (size,))
    attended = _attention(stock.fc_q(x), stock.fc_k(x), stock.fc_v(x), absent, stock.attention.n_heads)
    x = functional.layer_norm(stock.fc_out(attended) + x, (size,))
    return (x * (present / present.sum(1, keepdim=True))[:, :, None]).sum(1)


def _attention(query: Tensor, key: Tensor, value: Tensor, absent: Tensor, heads: int) -> Tensor:
    """Torch's kernel pays for each head of each row, which is most of a small group's cost.

    So there all heads share one product, and its entries between different heads are masked.
    """
    rows, agents, size = query.shape
    if agents > _SMALL_GROUP:
        query, key, value = (x.view(rows, agents, heads, -1).transpose(1, 2) for x in (query, key, value))
        present = (absent == 0)[:, None, None]
        attended = functional.scaled_dot_product_attention(query, key, value, present, scale=size**-0.5)
        return attended.transpose(1, 2).flatten(2)
    query, key, value = (x.view(rows, agents * heads, -1) for x in (query, key, value))
    other_head = 1 - torch.eye(heads, device=absent.device).repeat(agents, agents)
    mask = (other_head + absent.repeat_interleave(heads, dim=1)[:, None]) * _MASKED_SCORE
    weights = torch.baddbmm(mask, query, key.mT, alpha=size**-0.5).softmax(2)
    return (weights @ value).view(rows, agents, size)


class TeamCritic(nn.Module):
    """Stock encodes each agent by itself, for the value and again for the baseline. This needs one pass."""

    max_agents: Tensor

    def __init__(self, spec: BehaviorSpec, layout: Layout, signals: list[str]) -> None:
        super().__init__()
        network = NetworkSettings(
            hidden_units=layout.hidden_units,
            num_layers=layout.value_layers,
            vis_encode_type=EncoderType(layout.vis_encode_type),
        )
        stock = MultiAgentNetworkBody(spec.observation_specs, network, spec.action_spec)
        self.sensors = stock.observation_encoder
        self.obs_encoder, self.obs_action_encoder = stock.obs_encoder, stock.obs_action_encoder
        self.self_attn, self.linear_encoder = stock.self_attn, stock.linear_encoder
        self.lstm = LSTM(layout.hidden_units, layout.memory_size) if layout.memory_size else None
        size, xavier = layout.memory_size // 2 or layout.hidden_units, Initialization.XavierGlorotUniform
        self.heads = nn.ModuleDict({name: Dense(size + 1, 1, init=xavier) for name in signals})
        self.register_buffer("max_agents", torch.ones(()))

    def forward(self, team: Team, memory: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """The value and, if the team has actions, the baseline: (passes, signals, rows).

        The baseline knows the groupmates' actions, but not the agent's own. `memory` is
        (1, sequences, 2 * memory_size): the value's, and then the baseline's.
        """
        rows, agents = team.absent.shape
        encoded = self.sensors(team.obs).view(rows, agents, -1)
        passes = [self.obs_encoder(None, encoded)]
        if team.actions is not None:
            acting = self.obs_action_encoder(None, torch.cat([encoded[:, 1:], team.actions], dim=2))
            passes.append(torch.cat([passes[0][:, :1], acting], dim=1))
        absent = team.absent.repeat(len(passes), 1)
        hidden = self.linear_encoder(_attend(self.self_attn, torch.cat(passes), absent))
        if self.lstm is not None and memory is not None:
            memories = torch.cat(memory.chunk(2, dim=2)[: len(passes)], dim=1)
            hidden, memories = self.lstm(hidden.view(memories.shape[1], -1, hidden.shape[1]), memories)
            hidden, memory = hidden.flatten(0, 1), torch.cat(memories.chunk(len(passes), dim=1), dim=2)
        present = agents - absent.sum(1, keepdim=True)
        self.max_agents.copy_(self.max_agents.maximum(present.max()))
        hidden = torch.cat([hidden, 2 * present / self.max_agents - 1], dim=1)
        return torch.stack([head(hidden).view(len(passes), rows) for head in self.heads.values()], 1), memory
