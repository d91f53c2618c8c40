"""`mlagents-transfer doctor`: find what would stop a run, and name the fix.

Every import is inside a check, since any of them may be what is broken.
"""

import argparse
import importlib
import sys
import tempfile
import warnings
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path


class FaultError(Exception):
    pass


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def run(args: argparse.Namespace) -> int:
    faults = 0
    for name, check, fix in _CHECKS:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                print(f"ok    {name}: {check()}")
        except Exception as error:  # a broken installation raises anything
            faults += 1
            print(f"FAULT {name}: {(str(error) or 'no reason given').splitlines()[0]}\n      Fix: {fix}")
    print("Mend the first fault first: later ones may follow from it." if faults else "Ready to train.")
    return 1 if faults else 0


def _python() -> str:
    found = ".".join(map(str, sys.version_info[:3]))
    if not (3, 10, 1) <= sys.version_info[:3] <= (3, 10, 12):
        raise FaultError(f"{found} is outside the range that ML-Agents supports")
    return found


def _package(name: str, module: str, lowest: tuple[int, ...], too_new: tuple[int, ...]) -> Callable[[], str]:
    def check() -> str:
        found = version(name)
        if not lowest <= tuple(int(part) for part in found.split(".")[:2]) < too_new:
            raise FaultError(f"{found} does not work with ML-Agents 1.1")
        importlib.import_module(module)
        return found

    return check


def _plugin() -> str:
    from mlagents.plugins.trainer_type import register_trainer_plugins

    from mlagents_transfer.config.settings import SETTINGS

    if missing := SETTINGS.keys() - register_trainer_plugins()[0].keys():
        raise FaultError(f"mlagents-learn does not know {', '.join(sorted(missing))}")
    return ", ".join(SETTINGS)


def _export() -> str:
    from mlagents_transfer.config.plan import layout_of
    from mlagents_transfer.config.run_options import parse_options
    from mlagents_transfer.model.actor import LatentActor
    from mlagents_transfer.model.export import export_model
    from mlagents_transfer.model.unity_model import contract_problems
    from mlagents_transfer.scene.spec import Actions, SensorSpec, behavior_spec

    settings = parse_options({"behaviors": {"Trial": {"trainer_type": "ppo_transfer"}}}).behaviors["Trial"]
    spec = behavior_spec([SensorSpec("", (4,), False)], Actions(2, (3,)))
    layout = layout_of(settings)
    actor = LatentActor(spec.observation_specs, settings.network_settings, spec.action_spec, layout)
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "Trial.onnx")
        model.write_bytes(export_model(actor, spec))
        if problems := contract_problems(model, spec):
            raise FaultError(problems[0])
    return "a trial model exports in the form that Unity reads, and runs"


_CHECKS = [
    ("Python", _python, "make an environment with Python 3.10.12, as `python3 run.py demo` does"),
    ("setuptools", _package("setuptools", "pkg_resources", (0,), (1000,)), 'pip install "setuptools<80"'),
    ("protobuf", _package("protobuf", "google.protobuf", (3, 6), (3, 21)), 'pip install "protobuf<3.21"'),
    ("numpy", _package("numpy", "numpy", (1, 23), (1, 24)), "pip install numpy==1.23.5"),
    ("torch", _package("torch", "torch", (2, 1), (3,)), 'pip install "torch>=2.1.1,<2.9"'),
    (
        "ML-Agents",
        _package("mlagents", "mlagents.trainers.learn", (1, 1), (1, 3)),
        "pip install mlagents==1.1.0",
    ),
    ("plugin", _plugin, "install mlagents-transfer with pip, in the environment that has mlagents-learn"),
    ("export", _export, 'pip install "torch<2.9" onnx==1.15.0 onnxruntime'),
]
