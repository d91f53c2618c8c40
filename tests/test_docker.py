"""No image is built here. The entry point runs directly, and the rest is linted."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from mlagents_transfer.checkpoint.reading import read_checkpoint
from mlagents_transfer.host import launch
from tests.conftest import tool
from tests.running import toy

DOCKER = Path(__file__).parents[1] / "docker"
pytestmark = pytest.mark.skipif(shutil.which("bash") is None or os.name == "nt", reason="needs bash")


def script(path, text):
    path.write_text(text)
    path.chmod(0o755)


@pytest.fixture
def container(tmp_path):
    for name in ("my build", "results", "bin"):
        (tmp_path / name).mkdir()
    path = os.pathsep.join(
        [str(tmp_path / "bin"), str(Path(launch.player_path()).parent), os.environ["PATH"]]
    )
    return {
        "PATH": path,
        "BUILD_DIR": str(tmp_path / "my build"),
        "RESULTS_DIR": str(tmp_path / "results"),
        "PYTHONUNBUFFERED": "1",
    }


def enter(environment, *args):
    return subprocess.run(
        [DOCKER / "entrypoint.sh", *args], env=environment, capture_output=True, text=True, timeout=60
    )


def test_it_trains_on_the_stand_in_and_docker_stop_saves(tmp_path, container):
    (tmp_path / "a.yaml").write_text(yaml.safe_dump({"default_settings": toy("ppo_transfer", 10**8)}))
    command = [
        DOCKER / "entrypoint.sh",
        tmp_path / "a.yaml",
        f"--base-port={launch.free_port()}",
        "--env-args",
        "--scene",
        "Goal2D",
    ]
    with subprocess.Popen(
        command, env=container, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8"
    ) as process:
        assert any("Step: " in line for line in process.stdout)
        process.terminate()
        process.communicate(timeout=60)
    assert (
        process.returncode == 0 and read_checkpoint(tmp_path / "results/ppo/Goal2D/checkpoint.pt").step >= 900
    )


@pytest.mark.parametrize(("cameras", "flags", "display"), [("0", ["--no-graphics"], None), ("1", [], ":7")])
def test_a_mounted_build_and_cameras(tmp_path, container, cameras, flags, display):
    script(tmp_path / "bin/Xvfb", "#!/bin/sh\necho 7\n")
    script(
        tmp_path / "bin/mlagents-learn",
        f"#!{sys.executable}\nimport json, os, sys\nprint(json.dumps([sys.argv[1:], "
        "os.environ.get('DISPLAY')]))",
    )
    script(tmp_path / "my build/Game.x86_64", "")
    expected = [
        "--env",
        str(tmp_path / "my build/Game.x86_64"),
        "--results-dir",
        container["RESULTS_DIR"],
        *flags,
        "a $(b).yaml",
    ]
    assert json.loads(enter(container | {"CAMERAS": cameras}, "a $(b).yaml").stdout) == [expected, display]


@pytest.mark.parametrize(
    ("files", "variables", "message"),
    [
        (["Game.x86_64"], {}, "chmod +x"),
        (["Game.exe"], {}, "one Linux build"),
        (["A.x86_64", "B.x86_64"], {}, "holds 2"),
        ([], {"CAMERAS": "maybe"}, "0 or 1"),
        ([], {"RESULTS_DIR": "missing"}, "not writable"),
    ],
)
def test_mistakes(tmp_path, container, files, variables, message):
    for name in files:
        (tmp_path / "my build" / name).touch()
    result = enter(container | variables, "a.yaml")
    assert result.returncode == 2 and message in result.stderr


def test_the_shell_code_is_clean():
    dockerfile = (DOCKER / "Dockerfile").read_text()
    commands = "\n".join(re.findall(r"^RUN ((?:.*\\\n)*.*)", dockerfile, re.MULTILINE))
    for text in ((DOCKER / "entrypoint.sh").read_text(), f"#!/bin/sh\n{commands}"):
        result = subprocess.run([tool("shellcheck"), "-"], input=text, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout
    assert re.findall(r"^USER (.*)", dockerfile, re.MULTILINE)[-1] != "root"


def test_compose_is_valid_publishes_only_on_loopback_and_is_not_root():
    command = [tool("docker-compose"), "-f", DOCKER / "compose.yaml", "config", "--format", "json"]
    services = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)[
        "services"
    ].values()
    assert [port["host_ip"] for service in services for port in service.get("ports", [])] == ["127.0.0.1"]
    assert {service["user"] for service in services} == {"1000"}
