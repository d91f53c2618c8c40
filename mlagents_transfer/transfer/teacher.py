"""A source that says what it would have done. It is always an exported model, whatever it came from."""

from typing import Any, NamedTuple

import numpy as np
from mlagents.torch_utils import default_device, torch
from mlagents.trainers.settings import NetworkSettings
from mlagents.trainers.trajectory import Trajectory
from mlagents_envs.base_env import ActionTuple

from mlagents_transfer.config.layout import Part
from mlagents_transfer.errors import UserError
from mlagents_transfer.model.actor import LatentActor
from mlagents_transfer.model.export import export_model
from mlagents_transfer.model.networks import actor_parts
from mlagents_transfer.transfer.checkpoint import MALFORMED, Actions, Checkpoint, behavior_spec, part_key
from mlagents_transfer.transfer.exported import describe_export
from mlagents_transfer.transfer.matching import Link
from mlagents_transfer.transfer.source import Source

_SAMPLES = 16


class Advice(NamedTuple):
    """One row for each step. Continuous values are as the scene would receive them."""

    continuous: np.ndarray
    noise: np.ndarray  # a sample of how far the teacher strays from that
    discrete: np.ndarray


class Teacher:
    def __init__(self, model: bytes, links: list[Link], actions: Actions, seed: int) -> None:
        from mlagents_transfer.unity_model import UnityModel  # late: stock runs load this package too

        self._export, self._links = describe_export(model, "The teacher"), links
        self._model = UnityModel("The teacher", seed, data=model)
        self._spec = behavior_spec(self._export.sensors, actions)
        if problems := self._model.mismatches(self._spec):
            raise UserError(f"The source cannot teach: {'; '.join(problems)}.")
        self._knows_mean = "deterministic_continuous_actions" in self._model.outputs
        self.memories: dict[str, np.ndarray] = {}

    @classmethod
    def from_source(cls, source: Source, links: dict[int, Link], actions: Actions, seed: int) -> "Teacher":
        if source.export is not None:
            return cls(source.export.data, list(links.values()), actions, seed)
        assert source.checkpoint is not None
        return cls(_exported(source.checkpoint), list(links.values()), actions, seed)

    @classmethod
    def from_state(cls, state: dict[str, Any], actions: Actions, seed: int) -> "Teacher":
        links = [Link(int(sensor), tuple(columns)) for sensor, columns in state["links"]]
        return cls(state["model"].numpy().tobytes(), links, actions, seed)

    def state_dict(self) -> dict[str, Any]:
        model = torch.from_numpy(np.frombuffer(self._export.data, np.uint8).copy())
        return {"model": model, "links": [tuple(link) for link in self._links]}

    def advise(self, trajectory: Trajectory, allowed: np.ndarray | None) -> Advice:
        """`allowed` is (steps, all options)."""
        obs = [
            np.array([step.obs[link.sensor] for step in trajectory.steps], np.float32).take(
                link.columns, axis=1
            )
            for link in self._links
        ]
        if not self._model.memory_size:
            return self._ask(obs, allowed, None)[0]
        memory, rows = self.memories.pop(trajectory.agent_id, None), []
        for step in (slice(index, index + 1) for index in range(len(trajectory.steps))):
            row, memory = self._ask(
                [x[step] for x in obs], None if allowed is None else allowed[step], memory
            )
            rows.append(row)
        if memory is not None and not trajectory.done_reached:
            self.memories[trajectory.agent_id] = memory
        return Advice(*map(np.concatenate, zip(*rows, strict=True)))

    def _ask(
        self, obs: list[np.ndarray], allowed: np.ndarray | None, memory: np.ndarray | None
    ) -> tuple[Advice, np.ndarray]:
        def act(deterministic: bool) -> tuple[ActionTuple, np.ndarray]:
            return self._model.act(
                self._spec, obs, None if allowed is None else [~allowed], memory, deterministic
            )

        sample, next_memory = act(deterministic=False)
        mean, noise = sample.continuous, sample.continuous
        if self._knows_mean:
            mean = act(deterministic=True)[0].continuous
            mean = np.tanh(mean) if self._export.lacks_tanh else mean
            noise = sample.continuous - mean
        elif self._spec.action_spec.continuous_size:  # an older model only samples
            mean = np.mean([act(deterministic=False)[0].continuous for _ in range(_SAMPLES)], axis=0)
            noise = sample.continuous - mean
        return Advice(mean, noise, sample.discrete), next_memory


def _exported(checkpoint: Checkpoint) -> bytes:
    manifest = checkpoint.manifest
    spec = behavior_spec(manifest.sensors, manifest.actions)

    def build() -> LatentActor:
        return LatentActor(spec.observation_specs, NetworkSettings(), spec.action_spec, manifest.layout)

    parts = [part for part in (Part.NORMALIZER, Part.ENCODER, Part.POLICY) if part in manifest.layout.parts]
    try:
        with torch.device("meta"):  # allocates nothing until the file has shown that it holds such weights
            outline = actor_parts(build())
    except MALFORMED as error:
        raise UserError(f"{checkpoint.path} describes a network that cannot be built ({error}).") from None
    for part in parts:
        checkpoint.checked(checkpoint.weights(part_key(part)), outline[part], part_key(part))
    actor = build().to(default_device())
    for part in parts:
        checkpoint.load_into(actor_parts(actor)[part], part_key(part))
    return export_model(actor, spec)
