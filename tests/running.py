"""Run the real `mlagents-learn` in a process of its own, forked from one that has done the slow imports."""

import contextlib
import json
import multiprocessing
import os
import sys
import time
from importlib.metadata import entry_points
from pathlib import Path

import psutil
import yaml

from mlagents_transfer.checkpoint.reading import read_checkpoint
from mlagents_transfer.experiments.reporting.runs import read_curve
from mlagents_transfer.host import launch

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        "mlagents.trainers.learn",
        "mlagents_transfer.host.plugin",
        "torch._dynamo",
        "onnx",
        "matplotlib.backends.backend_agg",
        "matplotlib.figure",
        __name__,
    ]
)
TIMEOUT = 180


def _main(folder, log, args, prepare):
    from mlagents.torch_utils import torch

    os.chdir(folder)
    os.setsid()
    for number in (1, 2):
        os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), number)
    multiprocessing.set_start_method("fork", force=True)
    torch.set_num_threads(1)
    sys.argv = ["mlagents-learn", *args]
    if prepare:
        prepare()
    (script,) = entry_points(group="console_scripts", name="mlagents-learn")
    script.load()()


def wait_until(condition, seconds=TIMEOUT):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)


class Learn:
    def __init__(self, folder, args, prepare):
        self._log = folder / f"log-{time.monotonic_ns()}.txt"
        self._log.touch()
        self.process = _CONTEXT.Process(target=_main, args=(folder, self._log, args, prepare))
        self.process.start()

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    def wait_for(self, text, count=1):
        wait_until(lambda: not self.process.is_alive() or self.log.count(text) >= count)
        assert self.log.count(text) >= count, self.log
        return self

    def family(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def ends(self, code=0):
        self.process.join(TIMEOUT)
        assert self.process.exitcode == code, self.log[-3000:]
        return self.log

    def refused(self):
        """The message of a run that failed as a user's mistake should."""
        log = self.ends(1)
        assert "Traceback" not in log, log
        return log[log.index("[ERROR]") :]


class Project:
    """A working directory with configs, a toy player and results."""

    def __init__(self, folder):
        self.folder, self.results, self._started = folder, folder / "results", []
        self.player = folder / "toy"
        self.player.write_text(f"#!{sys.executable}\n{Path(__file__).with_name('toy.py').read_text()}")
        self.player.chmod(0o755)

    def write(self, config, name="config.yaml"):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(yaml.safe_dump(config))
        return path

    def start(self, config, *flags, scene=None, env=None, run="run", prepare=None):
        """`config` is a path, a whole config, or the section of the behaviour Toy.

        `env=False` is the Editor.
        """
        if isinstance(config, dict):
            config = self.write(
                config
                if config.keys() & {"behaviors", "default_settings"}
                else {"behaviors": {"Toy": config}}
            )
        args = [
            str(config),
            "--run-id",
            run,
            "--seed",
            "1",
            "--base-port",
            str(launch.free_port(4)),
            *map(str, flags),
        ]
        if env is not False:
            text = scene if isinstance(scene, str) else json.dumps(scene or {})
            args += [
                "--env",
                str(env or self.player),
                "--env-args",
                "--mlagents-scene-name",
                *(text.split() if env else [text]),
            ]
        return self.start_with(args, prepare)

    def start_with(self, args, prepare=None):
        self._started.append(Learn(self.folder, args, prepare))
        return self._started[-1]

    def learn(self, *args, **options):
        return self.start(*args, **options).ends()

    def checkpoint(self, run="run", behavior="Toy"):
        return read_checkpoint(self.results / run / behavior / "checkpoint.pt")

    def curve(self, run="run", behavior="Toy"):
        return read_curve(self.results / run, behavior).returns

    def files(self):
        return {path: path.read_bytes() for path in self.results.rglob("*") if path.is_file()}

    def close(self):
        for learn in self._started:
            if learn.process.is_alive():
                learn.process.kill()


def trained(folder, config, scene):
    """A project with one finished run."""
    with contextlib.closing(Project(folder)) as project:
        project.learn(config, scene=scene)
    return project


def toy(trainer_type, steps=128, network=None, top=None, **keys):
    """A behaviour's section for a short run in the toy scene."""
    sizes = (
        {"buffer_size": 2000, "steps_per_update": 16}
        if trainer_type.startswith("sac")
        else {"buffer_size": 64}
    )
    return {
        "trainer_type": trainer_type,
        "hyperparameters": {"batch_size": 32, **sizes, **keys},
        "network_settings": {"hidden_units": 16, "num_layers": 1, **(network or {})},
        "max_steps": steps,
        "summary_freq": min(steps // 4, 1000),
        **(top or {}),
    }
