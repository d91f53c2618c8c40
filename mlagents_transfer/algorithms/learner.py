"""What PPO's and SAC's optimizers have in common: the networks, and passes that only read them."""

from typing import Any

import numpy as np
from mlagents.torch_utils import default_device, torch
from mlagents.trainers.buffer import AgentBuffer
from mlagents.trainers.optimizer.torch_optimizer import TorchOptimizer
from mlagents.trainers.settings import TrainerSettings
from mlagents.trainers.torch_entities.encoders import Normalizer
from mlagents.trainers.torch_entities.utils import ModelUtils
from mlagents.trainers.trajectory import ObsUtil
from torch import Tensor

from mlagents_transfer.algorithms.experience import Batch, to_tensor
from mlagents_transfer.algorithms.model_losses import MIN_LEARNING_RATE, LatentLearner
from mlagents_transfer.algorithms.monitor import AfterStep
from mlagents_transfer.algorithms.policy import LatentPolicy
from mlagents_transfer.checkpoint.sample import SAMPLE_KEY, Sample, can_model
from mlagents_transfer.config.layout import Part
from mlagents_transfer.config.plan import Plan
from mlagents_transfer.model.adam import Adam
from mlagents_transfer.model.networks import Networks


class LatentOptimizer(TorchOptimizer):
    policy: LatentPolicy
    agent_adams: list[Adam]  # each with the actor's weights as its scaled ones
    log_temperature: Tensor | None = None  # SAC's, to be changed in place
    _pace = 1.0

    def __init__(self, policy: LatentPolicy, settings: TrainerSettings, plan: Plan, after: AfterStep) -> None:
        super().__init__(policy, settings)
        self.plan, self.after, self.keys = plan, after, settings.hyperparameters
        self.networks = Networks(policy.actor, policy.behavior_spec, plan.layout, list(self.reward_signals))
        for part in plan.frozen:
            self.networks.parts[part].requires_grad_(False)
        self.latent = LatentLearner(policy, self.networks, plan, settings, after)
        self.learning_rate = ModelUtils.DecayedValue(
            self.keys.learning_rate_schedule, self.keys.learning_rate, MIN_LEARNING_RATE, settings.max_steps
        )
        sensors = [sensor.shape for sensor in policy.behavior_spec.observation_specs]
        self.sample = None
        if self.keys.sample_steps and can_model(sensors):
            self.sample = Sample(self.keys.sample_steps, sum(shape[0] for shape in sensors))
        self.signals_learn = any(signal.get_modules() for signal in self.reward_signals.values())

    def batch(self, buffer: AgentBuffer) -> Batch:
        return Batch(buffer, self.policy.actor)

    def for_signals(self, steps: AgentBuffer) -> AgentBuffer:
        """The steps as stock hands them to reward signals."""
        return steps

    def cloning_step(self) -> dict[str, Any]:
        if not self.bc_module:
            return {}
        ModelUtils.update_learning_rate(self.bc_module.optimizer, self.bc_module.current_lr * self._pace)
        return self.bc_module.update()

    def set_pace(self, pace: float) -> None:
        """Scale the learning rate of every step that moves the actor."""
        self._pace = pace
        self.latent.adam.scale = pace * self.plan.losses.model_weight
        for adam in (*self.agent_adams, self.latent.bisimulation_adam):
            adam.scale = pace

    @torch.no_grad()
    def scale_values(self, signal: str, factor: float) -> None:
        for critic in self.networks.critics.values():
            for weight in critic.get_submodule(f"heads.{signal}").parameters():
                weight.mul_(factor)
        self.after.refresh_slow_copies()

    def update_normalization(self, trajectory: AgentBuffer) -> None:
        if Part.NORMALIZER not in self.plan.frozen:
            for index, normalizer in enumerate(self.networks.normalizers):
                if isinstance(normalizer, Normalizer):
                    normalizer.update(to_tensor(trajectory[ObsUtil.get_name_at(index)]))

    @torch.no_grad()
    def trajectory_values(
        self, trajectory: AgentBuffer, agent_id: str, done: bool
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """V of each step and of the observation after the last, (signals, steps + 1).

        With an LSTM, also the critic's memory before each sequence. Unlike stock's, it is each agent's own.
        """
        networks, critic = self.networks, self.networks.critics["v"]
        frames = [
            np.concatenate([trajectory[ObsUtil.get_name_at(i)], trajectory[ObsUtil.get_name_at_next(i)][-1:]])
            for i in range(len(networks.normalizers))
        ]
        obs = networks.normalizers([to_tensor(values) for values in frames])
        z = None if self.plan.layout.separate_value_net else networks.encoder(obs).sample()
        if not self.policy.use_recurrent:
            return critic(obs, z, None)[0][..., 0].cpu().numpy(), None

        steps = trajectory.num_experiences
        memory = self.critic_memory_dict.pop(agent_id, None)
        if memory is None:
            memory = torch.zeros(1, 1, self.policy.m_size, device=default_device())
        starts = [*range(0, steps, self.policy.sequence_length), steps]
        values: list[Tensor] = []
        memories: list[Tensor] = []
        for start, end in zip(starts, [*starts[1:], steps + 1], strict=True):
            memories.append(memory)
            value, memory = critic([x[start:end] for x in obs], None if z is None else z[start:end], memory)
            values.append(value[..., 0])
        if not done:
            self.critic_memory_dict[agent_id] = memories[-1]
        return torch.cat(values, dim=1).cpu().numpy(), torch.cat(memories[:-1])[:, 0].cpu().numpy()

    def get_modules(self) -> dict[str, Any]:
        """Everything beside the parts that `--resume` needs."""
        modules: dict[str, Any] = {f"Slow:{name}": slow for name, slow in self.after.slow_copies.items()}
        modules |= {"Optimizer:after_step": self.after, **self.latent.get_modules()}
        for name, signal in self.reward_signals.items():
            if learned := signal.get_modules():
                modules |= {**learned, f"Optimizer:{name}": signal.optimizer}
        if self.sample is not None:
            modules[SAMPLE_KEY] = self.sample
        if self.bc_module:
            modules["Optimizer:cloning"] = self.bc_module.optimizer
        return modules
