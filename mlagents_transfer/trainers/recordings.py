"""The recordings that GAIL and behavioural cloning read. One from before an edit goes through the mapping.

The result stays in the run's folder, where `--resume` and the next transfer find it.
"""

import hashlib
import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import attr
import numpy as np
from mlagents.trainers.demo_loader import get_demo_files
from mlagents.trainers.settings import RewardSignalType, TrainerSettings
from mlagents_envs.base_env import ActionTuple, BehaviorSpec
from mlagents_envs.logging_util import get_logger

from mlagents_transfer.algorithms.learner import Learner
from mlagents_transfer.checkpoint.atomic import remove, write_whole
from mlagents_transfer.errors import UserError
from mlagents_transfer.methods.transfer import Transfer
from mlagents_transfer.scene.forward import in_scene
from mlagents_transfer.scene.spec import actions_of, sensors_of, shapes_of
from mlagents_transfer.trainers.demo_files import Recording, write_recording
from mlagents_transfer.trainers.recording_age import has_old_values

logger = get_logger(__name__)

_FOLDER, _CLONING = "recordings", "behavioral_cloning"


def files_of(behavior: str, settings: TrainerSettings) -> dict[str, list[Path]]:
    """By the section that reads them."""
    sections = {kind.value: section for kind, section in settings.reward_signals.items()}
    found = {}
    for name, section in (sections | {_CLONING: settings.behavioral_cloning}).items():
        if (path := getattr(section, "demo_path", None)) is None:
            continue
        try:
            found[name] = [*map(Path, get_demo_files(path))]
        except FileNotFoundError:
            raise UserError(
                f"{behavior}: there is nothing at the demo_path {Path(path).absolute()}."
            ) from None
        except ValueError:
            raise UserError(f"{behavior}: the demo_path {path} is no .demo file, and holds none.") from None
    return found


class Recordings:
    def __init__(
        self, behavior: str, settings: TrainerSettings, agent: BehaviorSpec, folder: Path, is_resumed: bool
    ) -> None:
        self._behavior, self._settings, self._agent, self._folder = behavior, settings, agent, folder
        self._files = files_of(behavior, settings)
        self._names = {
            file: Path(_FOLDER, f"{file.stem}-{hashlib.sha256(file.read_bytes()).hexdigest()[:12]}.demo")
            for files in self._files.values()
            for file in files
        }
        self._mapped = {
            file for file, name in self._names.items() if is_resumed and (folder / name).is_file()
        }

    def follow(self, transfer: Transfer | None) -> None:
        """At each start. `transfer` is None unless it has a mapping."""
        for file, name in self._names.items():
            if transfer is not None:
                self._mapped.discard(file)
                remove(self._folder / name)
                self._map(file, name, transfer)
            if file not in self._mapped:
                remove(self._folder / name)
                self._check(file)

    def _map(self, file: Path, name: Path, transfer: Transfer) -> None:
        source, mapping = transfer.source, transfer.mapping
        earlier = source.folder / name  # the source may have read it through a mapping of its own
        recording = Recording.read(earlier if earlier.is_file() else file)
        if _shapes(recording.spec) != shapes_of(source.sensors, source.actions):
            return
        if not earlier.is_file() and _shapes(recording.spec) == _shapes(self._agent):
            if mapping.keeps_inputs and mapping.actions.is_identity:
                return
            if file.stat().st_mtime > source.training_time() and not has_old_values(recording, transfer):
                logger.warning(
                    f"{self._behavior}: {file} is newer than the source, so the run takes it to be from "
                    "after the edit. If it is a copy of an older recording, record it again."
                )
                return
        unknown = _write_mapped(recording, transfer, self._agent, self._folder / name, _unknown(earlier))
        write_whole((self._folder / name).with_suffix(".json"), json.dumps(unknown).encode())
        self._mapped.add(file)
        logger.info(f"{self._behavior}: {file} is from before the edit, and goes through the mapping.")

    def _check(self, file: Path) -> None:
        if _shapes(spec := Recording.read(file).spec) != _shapes(self._agent):
            sections = " and ".join(name for name, files in self._files.items() if file in files)
            raise UserError(
                f"{self._behavior}: {file} was recorded with {_describe(spec)}, but the agent now has "
                f"{_describe(self._agent)}. Start from a run that it fits, with --initialize-from. Or "
                f"record it again in this scene, or remove {sections} from the config."
            )

    @contextmanager
    def settings(self) -> Iterator[TrainerSettings]:
        """For a learner, which reads the recordings as it is built."""
        if not self._mapped:
            yield self._settings
            return
        signals, cloning = dict(self._settings.reward_signals), self._settings.behavioral_cloning
        with tempfile.TemporaryDirectory() as scratch:
            for section, files in self._files.items():
                (folder := Path(scratch, section)).mkdir()
                for file in files:
                    name = self._names[file]
                    shutil.copy(self._folder / name if file in self._mapped else file, folder / name.name)
                if section == _CLONING:
                    cloning = attr.evolve(cloning, demo_path=str(folder))
                else:
                    signals[RewardSignalType(section)] = attr.evolve(
                        signals[RewardSignalType(section)], demo_path=str(folder)
                    )
            yield attr.evolve(self._settings, reward_signals=signals, behavioral_cloning=cloning)

    def blind_gail(self, learner: Learner) -> None:
        """It would tell a recording from the agent by the very values that the recording lacks."""
        files = self._mapped.intersection(self._files.get("gail", ()))
        if not (records := [_unknown(self._folder / self._names[file]) for file in files]):
            return
        network = learner.reward_signals["gail"]._discriminator_network
        read_obs, read_actions = network.get_state_inputs, network.get_action_input
        *columns, actions = (sorted(set().union(*lists)) for lists in zip(*records, strict=True))

        def without(values: Any, places: list[int]) -> Any:
            values = values.clone()
            values.movedim(2 if values.dim() == 3 else 1, 0)[places] = 0
            return values

        network.get_state_inputs = lambda batch: [*map(without, read_obs(batch), columns)]
        network.get_action_input = lambda batch: without(read_actions(batch), actions)


def _unknown(mapped: Path) -> list[list[int]]:
    """What a mapped recording has only made up: columns of each sensor, and last the actions and options."""
    path = mapped.with_suffix(".json")
    return json.loads(path.read_bytes()) if mapped.is_file() and path.is_file() else []


def _write_mapped(
    recording: Recording, transfer: Transfer, agent: BehaviorSpec, path: Path, unknown_before: list[list[int]]
) -> list[list[int]]:
    mapping, rows, rng = transfer.mapping, len(recording.pairs), np.random.default_rng(0)
    before = unknown_before or [[]] * (len(mapping.source) + 1)
    olds = {link.sensor: old for old, link in mapping.links.items()}
    own = [index for index in range(len(mapping.scene)) if index not in transfer.hidden]
    if olds.keys().isdisjoint(own):
        raise UserError(
            f"{transfer.agent.behavior}: its recordings have none of its sensors. Record them again."
        )
    obs: dict[int, np.ndarray | int] = {}
    unknown = []
    for number, index in enumerate(own):
        sensor, old = mapping.scene[index], olds.get(index)
        if old is None:
            values, columns = np.zeros((rows, *sensor.shape), np.float32), list(range(sensor.columns))
        elif mapping.keeps_sensor(old):
            obs[number] = old
            unknown.append(before[old])
            continue
        else:
            values, columns = in_scene(mapping.links[old], recording.obs(old), sensor.shape)
        # To clone, a value that the scene might send does less harm than a 0. A new tag was never hit.
        is_tagged = old is not None and "new_tags" in mapping.entries[old]
        if (
            len(sensor.shape) == 1
            and not is_tagged
            and len(transfer.first_obs)
            and len(transfer.first_obs[index])
        ):
            values[:, columns] = rng.choice(transfer.first_obs[index], rows)[:, columns]
        obs[number] = values
        carried = [mapping.links[old].columns[column] for column in before[old]] if old is not None else []
        unknown.append(sorted({*columns, *(place for place in carried if place >= 0)}))
    actions, played = mapping.actions, recording.actions()
    mapped = ActionTuple(
        actions.scene_continuous(played.continuous), actions.scene_discrete(played.discrete, None)
    )
    write_recording(path, agent, recording.pairs, obs, mapped)
    options = [
        None if origin is None else actions.source.continuous + origin for origin in actions.option_origins()
    ]
    return [
        *unknown,
        [n for n, origin in enumerate([*actions.continuous, *options]) if origin in (None, *before[-1])],
    ]


def _shapes(spec: BehaviorSpec) -> tuple[Any, ...]:
    return shapes_of(sensors_of(spec), actions_of(spec))


def _describe(spec: BehaviorSpec) -> str:
    sensors = ", ".join("x".join(map(str, sensor.shape)) for sensor in spec.observation_specs)
    branches = ", ".join(map(str, spec.action_spec.discrete_branches))
    actions = f"{spec.action_spec.continuous_size} continuous actions and branches [{branches}]"
    return f"sensors of size [{sensors}], {actions}"
