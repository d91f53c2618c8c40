import sys

import pytest
from mlagents.plugins import trainer_type
from mlagents.trainers.settings import SerializationSettings

from mlagents_transfer.cli import main
from mlagents_transfer.commands import doctor


def test_a_sound_installation(capsys):
    assert main(["doctor"]) == 0
    assert capsys.readouterr().out.count("ok    ") == 8


def reporting(package, version):
    real = doctor.version
    return lambda patch: patch.setattr(
        doctor, "version", lambda name: version if name == package else real(name)
    )


@pytest.mark.parametrize(
    ("damage", "fault", "fix"),
    [
        (lambda patch: patch.setattr(sys, "version_info", (3, 10, 13)), "Python: 3.10.13", "Python 3.10.12"),
        (lambda patch: patch.setitem(sys.modules, "pkg_resources", None), "setuptools", "setuptools<80"),
        (reporting("protobuf", "4.25.1"), "protobuf: 4.25.1", "protobuf<3.21"),
        (reporting("numpy", "2.1.0"), "numpy: 2.1.0", "numpy==1.23.5"),
        (reporting("torch", "1.13.1+cpu"), "torch: 1.13.1", "torch>=2.1.1"),
        (reporting("mlagents", "0.28.0"), "ML-Agents: 0.28.0", "mlagents==1.1.0"),
        (
            lambda patch: patch.setattr(trainer_type, "register_trainer_plugins", lambda: ({"ppo": 1}, {})),
            "plugin",
            "with pip",
        ),
        (lambda patch: patch.setitem(sys.modules, "onnx", None), "export", "onnx==1.15.0"),
        (
            lambda patch: patch.setattr(SerializationSettings, "onnx_opset", 11),
            "export: the opset",
            "torch<2.9",
        ),
    ],
)
def test_each_fault_gets_its_fix(capsys, monkeypatch, damage, fault, fix):
    damage(monkeypatch)
    assert main(["doctor"]) == 1
    first = capsys.readouterr().out.split("FAULT ")[1].splitlines()
    assert first[0].startswith(fault) and fix in first[1]
