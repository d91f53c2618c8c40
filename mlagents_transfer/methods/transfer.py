"""What a method is given to start from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from mlagents.torch_utils import torch
from mlagents.trainers.settings import TrainerSettings
from mlagents_envs.base_env import BehaviorSpec
from torch import Tensor

from mlagents_transfer.checkpoint.manifest import Manifest
from mlagents_transfer.config.plan import layout_of
from mlagents_transfer.errors import UserError
from mlagents_transfer.methods.teach.teacher import Teacher
from mlagents_transfer.scene.actions import ActionMapping
from mlagents_transfer.scene.guesses import Clues, Guess, guess_mappings
from mlagents_transfer.scene.leftovers import Maps, without_leftovers
from mlagents_transfer.scene.mapping import SceneMapping
from mlagents_transfer.scene.names import find_sensor
from mlagents_transfer.scene.spec import SensorSpec, actions_of, sensors_of
from mlagents_transfer.sources.level import shows_no_gain
from mlagents_transfer.sources.source import Source

_PROBES = 512


@dataclass(frozen=True)
class Transfer:
    """A source, and the behaviour that is to start from it."""

    source: Source
    agent: Manifest  # with the scene's sensors less the `hidden` ones
    scene: tuple[SensorSpec, ...]
    hidden: list[int]  # a teacher's sensors
    settings: TrainerSettings
    first_obs: Sequence[np.ndarray] = ()  # a batch from each of the scene's sensors, if any has come
    chosen: Guess | None = None  # in place of the likeliest mapping

    @classmethod
    def of(
        cls,
        source: Source,
        behavior: str,
        spec: BehaviorSpec,
        settings: TrainerSettings,
        first_obs: Sequence[np.ndarray] = (),
    ) -> "Transfer":
        scene = sensors_of(spec)
        hidden = teacher_sensors(behavior, scene, settings)
        own = tuple(sensor for index, sensor in enumerate(scene) if index not in hidden)
        agent = Manifest(behavior, own, actions_of(spec), layout_of(settings))
        source = source.completed_by(
            [[scene[index] for index in hidden], agent.sensors, scene], agent.actions
        )
        return cls(source, agent, scene, hidden, settings, first_obs)

    @property
    def configured(self) -> Maps:
        return Maps.of(self.settings.hyperparameters.sensor_map, self.settings.hyperparameters.action_map)

    @cached_property
    def stated(self) -> Maps:
        """What the config says of an edit since the source."""
        return without_leftovers(self.configured, self.source.applied_maps())

    @cached_property
    def clues(self) -> Clues:
        rows = {
            index: values for index, values in enumerate(self.first_obs) if values.ndim == 2 and len(values)
        }
        return Clues(
            self.source.sensors,
            self.scene,
            self.source.actions,
            self.agent.actions,
            *self.stated,
            self.hidden,
            rows,
            self.source.statistics(),
        )

    @cached_property
    def guesses(self) -> list[Guess]:
        """The two likeliest, before the scene has played."""
        return guess_mappings(self.clues, 2)

    @property
    def guess(self) -> Guess:
        return self.chosen or self.guesses[0]

    @cached_property
    def mapping(self) -> SceneMapping:
        mapping = SceneMapping.read(self.guess, self.clues)
        return mapping.with_estimates(self.clues.statistics)

    @cached_property
    def mapped_source(self) -> Source:
        links = self.mapping.links
        return self.source.with_goals({old: self.scene[link.sensor].is_goal for old, link in links.items()})

    @cached_property
    def is_untrained(self) -> bool:
        """Its record alone cannot show it: a return also stays level in a contest, or after a transfer."""
        source = self.mapped_source
        if not shows_no_gain(source.level()) or any(len(sensor.shape) > 1 for sensor in source.sensors):
            return False
        rng, known = np.random.default_rng(0), source.statistics()
        obs = [rng.standard_normal((_PROBES, *sensor.shape)) for sensor in source.sensors]
        obs = [known[i].mean + known[i].std * x if i in known else x for i, x in enumerate(obs)]
        return Teacher(source.export(), 0, source.actions).acts_at_random([x.astype("f") for x in obs])

    def through(self, guess: Guess) -> "Transfer":
        """With another mapping. The clues stay, since they are slow to work out."""
        other = replace(self, chosen=guess)
        vars(other)["clues"] = self.clues
        return other

    def without_hidden(self) -> "Transfer":
        obs = [values for index, values in enumerate(self.first_obs) if index not in self.hidden]
        return replace(self, scene=self.agent.sensors, hidden=[], first_obs=obs) if self.hidden else self


def map_temperature(stored: Tensor | None, actions: ActionMapping) -> Tensor | None:
    """A new kind of action gets the mean of the old coefficients."""
    if stored is None:
        return None
    first_branch = min(actions.source.continuous, 1)
    origins = [None if origin is None else first_branch + origin for origin in actions.branches]
    if actions.scene.continuous:
        origins.insert(0, 0 if actions.source.continuous else None)
    return torch.stack([stored.mean() if origin is None else stored[origin] for origin in origins])


def teacher_sensors(behavior: str, scene: Sequence[SensorSpec], settings: TrainerSettings) -> list[int]:
    names = settings.hyperparameters.teacher_sensors or []
    hidden = sorted({find_sensor(name, scene, f"{behavior}: teacher_sensors") for name in names})
    if hidden and len(hidden) == len(scene):
        raise UserError(f"{behavior}: teacher_sensors names every sensor, which leaves the student none.")
    return hidden
