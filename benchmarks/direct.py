"""`mlagents-learn` with the stand-in player's scene in its own process, which spares the wire's cost.

A seed gives the same weights as through gRPC, which a test holds. Speed is never measured this way.
"""

import functools
import multiprocessing
import os
import queue
import sys
import threading
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from mlagents.torch_utils import torch
from mlagents.trainers import learn
from mlagents.trainers.settings import RunOptions
from mlagents.trainers.subprocess_env_manager import (
    EnvironmentCommand,
    EnvironmentRequest,
    EnvironmentResponse,
    StepResponse,
    SubprocessEnvManager,
    UnityEnvWorker,
)
from mlagents_envs.base_env import ActionTuple, BehaviorSpec, DecisionSteps, TerminalSteps
from mlagents_envs.rpc_utils import PNG_HEADER, process_pixels
from mlagents_envs.side_channel.environment_parameters_channel import EnvironmentParametersChannel
from mlagents_envs.side_channel.side_channel_manager import SideChannelManager

from mlagents_transfer.experiments.running import job
from mlagents_transfer.experiments.running.local import Local
from mlagents_transfer.host.messages import Packed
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


class _Connection:
    """It answers at once what a worker's process would answer later."""

    def __init__(self, worker_id: int, step_queue: Any, options: RunOptions) -> None:
        self._worker_id, self._step_queue = worker_id, getattr(step_queue, "queue", step_queue)
        self._scene = DirectScene(options.env_settings.env_args or [], options.env_settings.seed + worker_id)
        self._parameters = EnvironmentParametersChannel()
        self._channels = SideChannelManager([self._parameters])

    def send(self, request: EnvironmentRequest) -> None:
        command, payload = request
        if command is EnvironmentCommand.STEP:
            infos = payload.unpack(*payload.fields) if isinstance(payload, Packed) else payload
            actions = {name: info.env_action for name, info in infos.items() if len(info.agent_ids)}
            response = StepResponse(self._scene.step(actions), None, {})
            self._step_queue.put(EnvironmentResponse(command, self._worker_id, response))
        elif command is EnvironmentCommand.RESET:
            self._reply = EnvironmentResponse(command, self._worker_id, self._scene.reset())
        elif command is EnvironmentCommand.BEHAVIOR_SPECS:
            self._reply = EnvironmentResponse(command, self._worker_id, self._scene.specs)
        elif command is EnvironmentCommand.ENVIRONMENT_PARAMETERS:
            for key, value in payload.items():
                value.apply(key, self._parameters)
            self._scene.context.parameters.receive(bytes(self._channels.generate_side_channel_messages()))
        elif command is EnvironmentCommand.CLOSE:
            self._step_queue.put(EnvironmentResponse(EnvironmentCommand.CLOSED, self._worker_id, None))

    def recv(self) -> EnvironmentResponse:
        return self._reply


class _Queue(queue.SimpleQueue):
    def close(self) -> None:
        pass

    join_thread = close


def _create_worker(worker_id: int, step_queue: Any, _: Any, options: RunOptions) -> UnityEnvWorker:
    no_process = SimpleNamespace(join=lambda seconds: None)
    return UnityEnvWorker(no_process, worker_id, _Connection(worker_id, step_queue, options))


def main(arguments: Sequence[str]) -> None:
    """The arguments of `mlagents-learn`, with a seed."""
    torch.set_num_threads(1)
    vars(sys.modules[SubprocessEnvManager.__module__])["Queue"] = _Queue
    SubprocessEnvManager.create_worker = staticmethod(_create_worker)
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
