"""Windows and macOS, as far as a patched platform shows. `benchmarks/wine.py` runs these under Wine too."""

import io
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from mlagents_envs import env_utils

import run
from mlagents_transfer.checkpoint import atomic
from mlagents_transfer.cli import main
from mlagents_transfer.errors import UserError
from mlagents_transfer.experiments.running import job
from mlagents_transfer.host import launch
from mlagents_transfer.model import adam
from mlagents_transfer.sources.paths import find_checkpoint
from mlagents_transfer.trainers.saver import remove_checkpoint
from tests.agents import PPO, build, saved, scene, train

ROOT = Path(__file__).parents[1]


def test_stock_finds_the_player_whatever_the_case_of_pathext(tmp_path, monkeypatch):
    (tmp_path / "player.exe").touch()
    monkeypatch.setattr(launch, "_script", lambda name: str(tmp_path / "player.EXE"))
    monkeypatch.setattr(env_utils, "get_platform", lambda: "win32")
    assert env_utils.validate_environment_path(launch.player_path()) == str(tmp_path / "player.exe")


@pytest.mark.skipif(os.name == "nt", reason="needs symbolic links")
def test_on_macos_the_player_is_a_bundle_that_starts(tmp_path, monkeypatch):
    monkeypatch.setattr(env_utils, "get_platform", lambda: "darwin")
    assert env_utils.validate_environment_path(launch.player_path()) is None
    monkeypatch.setattr(launch.tempfile, "tempdir", str(tmp_path))
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "darwin")
        assert launch.player_path() == (bundle := launch.player_path())
    assert env_utils.launch_executable(bundle, ["--scene", "Nothing"]).wait(60) == 22


def test_conda_is_never_asked_for_both_grpcio_and_torch():
    for platform in ("linux", "win32", "darwin"):
        names = {package.partition("=")[0] for package in run.conda_packages(platform)}
        assert names & {"grpcio", "pytorch-cpu"} == {"grpcio" if platform == "darwin" else "pytorch-cpu"}


def test_on_windows_a_comparisons_runs_get_a_process_group_of_their_own(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    monkeypatch.setattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0x200, raising=False)
    assert job._out_of_reach_of_ctrl_c() == {"creationflags": 0x200}


@pytest.fixture
def hold_open(monkeypatch):
    """Returns the list of open files. On Windows they really are in the way."""
    files, replace, unlink = [], os.replace, Path.unlink

    def check(path):
        if any(Path(file.name) == Path(path) and not file.closed for file in files):
            raise PermissionError(13, "Access is denied")

    if os.name != "nt":
        monkeypatch.setattr(os, "replace", lambda new, path: check(path) or replace(new, path))
        monkeypatch.setattr(Path, "unlink", lambda path, **flags: check(path) or unlink(path, **flags))
    monkeypatch.setattr(atomic, "_PAUSES", (0.01,))
    yield files
    for file in files:
        file.close()


def test_a_file_that_is_open_for_a_moment_is_waited_for(tmp_path, hold_open, monkeypatch):
    (path := tmp_path / "file").write_text("old")
    hold_open.append(path.open())
    monkeypatch.setattr(atomic.time, "sleep", lambda seconds: seconds and hold_open[0].close())
    atomic.write_whole(path, b"new")
    assert path.read_text() == "new" and list(tmp_path.iterdir()) == [path]


def test_open_files_end_no_run_and_lose_no_step(tmp_path, hold_open, caplog):
    trainer = saved(PPO, tmp_path)
    hold_open += [(tmp_path / name).open("rb") for name in ("Agent.onnx", "Agent/checkpoint.pt")]
    train(trainer).save_model()
    remove_checkpoint({"file_path": hold_open[0].name, "auxillary_file_paths": []})
    assert caplog.text.count("Another program has") == 3
    assert build(PPO, run=tmp_path, resume=True).get_step == 128
    assert build(PPO, transfer_path=tmp_path).method.name == "graft"
    assert find_checkpoint(tmp_path, "Agent").name == "checkpoint.pt.new"
    with pytest.raises(UserError, match="close that"), atomic.atomic_path(hold_open[0].name, True) as partial:
        partial.touch()
    for file in hold_open:
        file.close()
    trainer.save_model()
    assert not list(tmp_path.rglob("*.new"))


def test_a_name_outside_the_code_page_is_printed(tmp_path, monkeypatch):
    saved(PPO, tmp_path, scene(("視線", 5)))
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True))
    assert main(["inspect", str(tmp_path)]) == 0
    assert rb"\u8996\u7dda" in sys.stdout.buffer.getvalue()


def test_a_grey_cameras_gradient_reaches_adam_with_its_weights_strides(monkeypatch):
    weight, seen = torch.nn.Parameter(torch.zeros(4, 1, 3, 3)), []
    gradient = torch.arange(36.0).as_strided(weight.shape, (9, 1, 3, 1))
    assert gradient.contiguous().stride() != weight.stride()
    monkeypatch.setattr(adam.Adam, "_move", lambda self, tensors, rate: seen.extend(tensors[1]))
    adam.Adam({"weight": weight}).apply((gradient,), 0.1)
    assert seen[0].stride() == weight.stride() and torch.equal(seen[0], gradient)


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")
def test_a_windows_clone_keeps_the_entry_points_line_ends(tmp_path):
    checkout = ["git", "-c", "core.autocrlf=true", "checkout-index", f"--prefix={tmp_path}/"]
    subprocess.run([*checkout, "docker/entrypoint.sh"], cwd=ROOT, check=True)
    assert b"\r" not in (tmp_path / "docker/entrypoint.sh").read_bytes()
