"""`mlagents-learn` with the stand-in player's scene in its own process, which spares the wire's cost.

A seed gives the same weights as through gRPC, which a test holds. Speed is never measured this way.
"""

import functools
import multiprocessing
import os
import sys
import threading
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from mlagents.torch_utils import torch
from mlagents.trainers import learn, subprocess_env_manager
from mlagents_envs.base_env import ActionTuple, BehaviorSpec, DecisionSteps, TerminalSteps
from mlagents_envs.environment import UnityEnvironment
from mlagents_envs.rpc_utils import PNG_HEADER, process_pixels
from mlagents_envs.side_channel.side_channel import SideChannel
from mlagents_envs.side_channel.side_channel_manager import SideChannelManager

from mlagents_transfer.experiments.running import job
from mlagents_transfer.experiments.running.local import Local
from mlagents_transfer.host import plugin
from mlagents_transfer.host.local_worker import LocalQueue, LocalWorker
from mlagents_transfer.scene.spec import Actions, SensorSpec, behavior_spec
from mlagents_transfer.sim.connection import read_arguments
from mlagents_transfer.sim.player import build_scene
from mlagents_transfer.sim.scene import Action, Behavior, Report, Sensor
from mlagents_transfer.sim.wire import collation

Steps = dict[str, tuple[DecisionSteps, TerminalSteps]]

PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(
    [__name__, "mlagents_transfer.host.plugin", "onnx", "onnxruntime", "torch._dynamo", "matplotlib.figure"]
)


class DirectScene:
    """A scene's reports as ML-Agents' arrays."""

    def __init__(self, arguments: Sequence[str], seed: int) -> None:
        flags, self.context = read_arguments(arguments)
        self._new_name = flags.behavior_name  # only scenes with one behaviour are renamed here
        self._scene = build_scene(self.context)
        self.context.rng.seed(seed)
        self.specs: dict[str, BehaviorSpec] = {}
        self._sensors: dict[str, list[tuple[int, Sensor]]] = {}
        self._steps: Steps = {}

    def reset(self) -> Steps:
        return self._read(self._scene.reset())

    def step(self, actions: dict[str, ActionTuple]) -> Steps:
        by_agent: dict[int, Action] = {}
        for name, action in actions.items():
            rows = map(Action, action.continuous.tolist(), action.discrete.tolist())
            by_agent.update(zip(self._steps[name][0].agent_id.tolist(), rows, strict=True))
        return self._read(self._scene.step(by_agent))

    def _read(self, reports: Sequence[Report]) -> Steps:
        sorted_out = defaultdict(list)
        for report in reports:
            name = f"{self._new_name or report.behavior.name}?team={report.behavior.team}"
            sorted_out[name, report.done].append(report)
            if name not in self.specs:
                self._add(name, report.behavior)
        self._steps = {}
        for name in self.specs:
            deciding, ended = sorted_out[name, False], sorted_out[name, True]
            timed_out = np.array([report.timed_out for report in ended], bool)
            self._steps[name] = (
                DecisionSteps(action_mask=_masks(deciding), **self._common(name, deciding)),
                TerminalSteps(interrupted=timed_out, **self._common(name, ended)),
            )
        return self._steps

    def _add(self, name: str, behavior: Behavior) -> None:
        self._sensors[name] = sorted(enumerate(behavior.sensors), key=lambda pair: collation(pair[1].name))
        self.specs[name] = behavior_spec(
            [SensorSpec(sensor.name, sensor.shape, sensor.goal) for _, sensor in self._sensors[name]],
            Actions(behavior.continuous, tuple(behavior.branches)),
        )

    def _common(self, name: str, reports: list[Report]) -> dict[str, Any]:
        return {
            "obs": [
                _observations([report.obs[index] for report in reports], sensor)
                for index, sensor in self._sensors[name]
            ],
            "reward": np.array([report.reward for report in reports], np.float32),
            "agent_id": np.array([report.agent for report in reports], np.int32),
            "group_id": [report.group for report in reports],
            "group_reward": np.array([report.group_reward for report in reports], np.float32),
        }


def _observations(values: list[Any], sensor: Sensor) -> np.ndarray:
    if values and isinstance(values[0], bytes):
        return np.array([_picture(value, sensor.shape[0]) for value in values], np.float32)
    array = np.array(values)
    scale = np.float32(255 if array.dtype == np.uint8 else 1)
    return (array.astype(np.float32) / scale).reshape(len(values), *sensor.shape)


def _picture(pngs: bytes, channels: int) -> np.ndarray:
    """A stack of colour frames repeats all but one of the last step's."""
    frames = [PNG_HEADER + rest for rest in pngs.split(PNG_HEADER)[1:]]
    if channels != 3 * len(frames):
        return process_pixels(pngs, channels)
    return np.concatenate([_colour_frame(frame) for frame in frames])


@functools.lru_cache(maxsize=256)
def _colour_frame(png: bytes) -> np.ndarray:
    return np.ascontiguousarray(process_pixels(png, 3))


def _masks(reports: list[Report]) -> list[np.ndarray] | None:
    if not (reports and (branches := reports[0].behavior.branches)):
        return None
    forbidden = np.array([report.mask or [False] * sum(branches) for report in reports], bool)
    return np.split(forbidden, np.cumsum(branches)[:-1], axis=1)


class _DirectEnvironment:
    """What a `LocalWorker` needs of an environment."""

    API_VERSION = UnityEnvironment.API_VERSION
    academy_capabilities = SimpleNamespace(trainingAnalytics=False)

    def __init__(
        self, seed: int, additional_args: list[str] | None, side_channels: list[SideChannel], **_: Any
    ) -> None:
        self._scene = DirectScene(additional_args or [], seed)
        self._channels = SideChannelManager(side_channels)
        self.behavior_specs = self._scene.specs

    def reset(self) -> None:
        self._pass_parameters()
        self._steps = self._scene.reset()

    def begin_step(self, actions: dict[str, ActionTuple]) -> None:
        self._pass_parameters()
        self._steps = self._scene.step(actions)

    def _pass_parameters(self) -> None:
        self._scene.context.parameters.receive(bytes(self._channels.generate_side_channel_messages()))

    def get_steps(self, behavior: str) -> tuple[DecisionSteps, TerminalSteps]:
        return self._steps[behavior]

    def close(self) -> None:
        pass

    finish_step = close


def main(arguments: Sequence[str]) -> None:
    """The arguments of `mlagents-learn`, with a seed and one player."""
    torch.set_num_threads(1)
    learn.UnityEnvironment = vars(plugin)["Environment"] = _DirectEnvironment
    subprocess_env_manager.Queue = LocalQueue  # these two are for stock's trainers
    subprocess_env_manager.SubprocessEnvManager.create_worker = staticmethod(LocalWorker)
    sys.argv = ["mlagents-learn", *arguments]
    learn.main()


def main_with_log(arguments: Sequence[str], log: Path) -> None:
    file = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND)
    for stream in (sys.stdout, sys.stderr):
        os.dup2(file, stream.fileno())
    main(arguments)


def run(arguments: Sequence[str], log: Path) -> int | None:
    """In a process of its own. Returns the exit code."""
    process = PROCESSES.Process(target=main_with_log, args=(arguments, log))
    process.start()
    process.join()
    return process.exitcode


class DirectRunner(Local):
    """For `compare`."""

    def train(self, work: job.Job, folder: Path, files: Path, cancel: threading.Event) -> str:
        folder = folder.resolve()
        job.write_config(work, folder, files)
        flags = [f"--results-dir={folder.parent}", f"--run-id={folder.name}", "--force"]
        code = run([str(folder / "config.yaml"), *flags], folder / job.LOG_NAME)
        return f"exit status {code}" if code else ""


if __name__ == "__main__":
    main(sys.argv[1:])
