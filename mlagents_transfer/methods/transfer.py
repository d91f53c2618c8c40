"""What a method is given to start from."""

from collections.abc import Sequence
from contextlib import suppress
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
from mlagents_transfer.project.project import Wanted
from mlagents_transfer.project.setups import Setups, read_setups
from mlagents_transfer.scene.actions import ActionMapping
from mlagents_transfer.scene.guesses import Clues, Guess, guess_mappings
from mlagents_transfer.scene.leftovers import Maps, without_leftovers
from mlagents_transfer.scene.mapping import SceneMapping
from mlagents_transfer.scene.names import find_sensor
from mlagents_transfer.scene.project_maps import joined, left_open
from mlagents_transfer.scene.setup_edit import SetupEdit, readings
from mlagents_transfer.scene.spec import SensorSpec, actions_of, sensors_of
from mlagents_transfer.sources.level import shows_no_gain
from mlagents_transfer.sources.source import Source

_PROBES = 512
# As negative logarithms of their odds against the first
_OTHER_READING_COST, _NO_READING_COST = 1.0, 2.5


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
    setups: Setups = Setups()  # noqa: RUF009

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
        setups = read_setups(
            settings.hyperparameters,
            Wanted(behavior, scene, agent.actions),
            Wanted(source.behavior, source.sensors, source.actions),
            source.checkpoint and source.checkpoint.history.setup,
            source.training_time(),
        )
        if setups.before:
            sensors = zip(source.sensors, setups.before[0].setup.sensors, strict=True)
            source = source.with_sensors(tuple(known.as_spec() or sensor for sensor, known in sensors))
        return cls(source, agent, scene, hidden, settings, first_obs, setups=setups)

    @property
    def configured(self) -> Maps:
        return Maps.of(self.settings.hyperparameters.sensor_map, self.settings.hyperparameters.action_map)

    @cached_property
    def stated(self) -> Maps:
        """What the config says of an edit since the source."""
        return without_leftovers(self.configured, self.source.applied_maps())

    @cached_property
    def readings(self) -> list[SetupEdit]:
        """The edit as the Unity project's files show it, the likeliest first."""
        now = self.setups.now
        return [edit for version in self.setups.before if now for edit in readings(version.setup, now)]

    @property
    def left_open(self) -> list[str]:
        """What neither those files nor the config tell."""
        first, *others = self.setups.before
        texts = left_open(self.readings[0], self.stated, self.scene)
        return texts + [
            f"The source may have had the settings of {other.origin} instead."
            for other in others
            if other.setup.sensors != first.setup.sensors
        ]

    @property
    def is_settled(self) -> bool:
        return bool(self.readings) and not self.left_open

    def changes(self) -> list[str]:
        """What was edited, and what is kept, added and lost."""
        return [*self._project_lines(), *self.mapping.table(self.hidden)]

    def _project_lines(self) -> list[str]:
        if not self.readings or self.chosen is not None:
            return [self.setups.why_not] if self.setups.why_not and self.chosen is None else []
        lines = [*self.readings[0].lines, *self.left_open] or ["The Inspector shows no edit."]
        heading = f"From the Unity project, compared with {self.setups.before[0].origin}:"
        return [heading, *(f"  {line}" for line in lines)]

    @cached_property
    def other_readings(self) -> list[Guess]:
        """Of the project's files. One does without them: a scene may be unsaved, or a build old."""
        edits = [(_OTHER_READING_COST, edit) for edit in self.readings[1:]]
        if self.readings:
            edits.append((_NO_READING_COST, SetupEdit()))
        found = []
        for cost, edit in edits:
            with suppress(UserError):
                found.append(guess_mappings(self._clues_by(edit), 1)[0]._replace(cost=cost))
        return found

    @cached_property
    def clues(self) -> Clues:
        return self._clues_by(self.readings[0] if self.readings else SetupEdit())

    def _clues_by(self, edit: SetupEdit) -> Clues:
        rows = {
            index: values for index, values in enumerate(self.first_obs) if values.ndim == 2 and len(values)
        }
        return Clues(
            self.source.sensors,
            self.scene,
            self.source.actions,
            self.agent.actions,
            *joined(edit, self.stated, self.source.sensors, self.scene),
            self.hidden,
            rows,
            self.source.statistics(),
            is_complete=not self.stated.is_empty,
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
        return self.source_through(self.mapping)

    def source_through(self, mapping: SceneMapping) -> Source:
        """Each of its sensors is a goal if the one that it reads is."""
        goals = {old: mapping.scene[link.sensor].is_goal for old, link in mapping.links.items()}
        return self.source.with_goals(goals)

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
        if not self.hidden:
            return self
        setups = self.setups._replace(now=self.setups.now and self.setups.now.without(self.hidden))
        return replace(self, scene=self.agent.sensors, hidden=[], first_obs=obs, setups=setups)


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
