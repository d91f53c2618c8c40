"""The Unity package, compiled against our own stubs. This checks syntax and types, not Unity's real API."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import yaml

from mlagents_transfer.sim.player import build_scene
from mlagents_transfer.sim.scene import Context
from tests.conftest import tool

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
PACKAGE = ROOT / "unity_envs"
pytestmark = pytest.mark.xdist_group("dotnet")


@pytest.fixture(scope="module", params=["UNITY_2023_2", "UNITY_6000_0_OR_NEWER"])
def player(request, tmp_path_factory):
    dotnet, program = tool("dotnet").resolve(), tmp_path_factory.mktemp("unity") / "player.dll"
    environment = {
        **os.environ,
        "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1",
        "DOTNET_CLI_TELEMETRY_OPTOUT": "1",
    }
    compiler = max(dotnet.parent.glob("sdk/*/Roslyn/bincore/csc.dll"))
    references = [
        f"-r:{path}"
        for path in max(dotnet.parent.glob("packs/Microsoft.NETCore.App.Ref/*/ref/*")).glob("*.dll")
    ]
    options = ["-nologo", "-langversion:9", "-warnaserror", f"-define:{request.param}", f"-out:{program}"]
    subprocess.run(
        [dotnet, compiler, *options, *references, *PACKAGE.rglob("*.cs"), *HERE.glob("*.cs")],
        check=True,
        env=environment,
    )
    framework = {"name": "Microsoft.NETCore.App", "version": "8.0.0"}
    program.with_suffix(".runtimeconfig.json").write_text(
        json.dumps({"runtimeOptions": {"framework": framework, "rollForward": "Major"}})
    )
    return lambda *args, **more: subprocess.run(
        [dotnet, program, *args], capture_output=True, text=True, env=environment | more
    )


@pytest.mark.parametrize(
    ("scene", "teacher", "config"),
    [
        ("3DBall", False, "3DBall"),
        ("3DBallHard", False, "3DBallHardTransfer"),
        ("3DBallHard", True, "3DBallHardTeach"),
        ("Visual3DBall", False, "Visual3DBallTeach"),
        ("Visual3DBall", True, "Visual3DBallTeach"),
    ],
)
def test_scenes_agree_with_the_player_and_the_configs(player, trainer_type, scene, teacher, config):
    reports = build_scene(Context(scene, teacher_sensor=teacher)).reset()
    behavior = reports[0].behavior
    sensors = sorted(f"{sensor.name}={'x'.join(map(str, sensor.shape))}" for sensor in behavior.sensors)
    expected = f"{behavior.name} {behavior.continuous} 1000 {' '.join(sensors)}"
    assert player("--mlagents-scene-name", scene, *["--teacher-sensor"] * teacher).stdout.splitlines() == [
        expected
    ] * len(reports)
    assert list(
        yaml.safe_load((ROOT / "config" / trainer_type / f"{config}.yaml").read_text())["behaviors"]
    ) == [behavior.name]


def test_start_up_loads_the_named_scene(player):
    assert player("--mlagents-scene-name", "InTheBuild").stdout == "load InTheBuild\n"
    assert player("--mlagents-scene-name", "3DBall", SCENE_NAME="InTheBuild").stdout == "load InTheBuild\n"
    missing = player("--mlagents-scene-name", "Typo")
    assert missing.returncode == 22 and "no scene Typo" in missing.stderr


def test_the_build_starts_with_the_start_up_scene(player):
    built = player("-executeMethod", "--server", "--build-path", "out/a.x86_64")
    assert (built.returncode, built.stdout) == (0, "Assets/TransferStartup.unity On out/a.x86_64 Server\n")


def test_every_asset_has_a_meta_file_with_its_own_guid():
    """Unity ignores an asset without one in a package that came from git."""
    assets = {path for path in PACKAGE.rglob("*") if path.suffix != ".meta"}
    assert {path.with_suffix("") for path in PACKAGE.rglob("*.meta")} == assets
    assert len({yaml.safe_load(Path(f"{path}.meta").read_text())["guid"] for path in assets}) == len(assets)
    assemblies = [json.loads(path.read_text()) for path in PACKAGE.rglob("*.asmdef")]
    assert {name for item in assemblies for name in item["references"]} - {
        item["name"] for item in assemblies
    } == {"Unity.ML-Agents"}
    assert "com.unity.ml-agents" in json.loads((PACKAGE / "package.json").read_text())["dependencies"]
