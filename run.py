#!/usr/bin/env python3
"""Set up a local Python environment if there is none, then run the demo or the tests.

    python3 run.py demo [options of `mlagents-transfer demo`]
    python3 run.py test [options of pytest]

This file needs only the standard library of some Python 3. ML-Agents itself needs Python 3.10.1 to
3.10.12, so the environment in .env/ brings its own.
"""

from __future__ import annotations

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENV = ROOT / ".env"
STAMP = ENV / "mlagents-transfer.stamp"
WINDOWS = os.name == "nt"
PYTHON_VERSION = "3.10.12"
# For the C# and Docker checks, which skip without them.
TOOLS, TOOL_PACKAGES = ROOT / ".tools", ["dotnet-sdk=8", "shellcheck", "docker-compose"]
EXTRAS = {"demo": "", "test": "[dev]"}


def conda_packages(platform: str = sys.platform) -> list[str]:
    """Builds that work together with mlagents 1.1.0. pip adds the rest.

    grpcio 1.48 has no wheel for Apple Silicon, and conda's cannot share an environment with conda's torch.
    """
    special = "grpcio=1.48" if platform == "darwin" else "pytorch-cpu=2.8"
    return [f"python={PYTHON_VERSION}", special, "numpy=1.23.5", "setuptools<80", "pip"]


def python() -> Path:
    """conda and uv put it in different places on Windows."""
    places = [ENV / "python.exe", ENV / "Scripts" / "python.exe"] if WINDOWS else [ENV / "bin" / "python"]
    return next((place for place in places if place.exists()), places[0])


def call(*command: str | Path) -> None:
    folders = [ENV / "Scripts", ENV / "Library" / "bin", ENV] if WINDOWS else [ENV / "bin"]
    path = os.pathsep.join([*map(str, folders), os.environ.get("PATH", "")])
    environment = {**os.environ, "PATH": path, "PYTHONNOUSERSITE": "1"}
    code = subprocess.call([str(word) for word in command], cwd=ROOT, env=environment)
    if code:
        print(f"run.py: failed with exit code {code}: {' '.join(map(str, command))}", file=sys.stderr)
        sys.exit(code)


def uv() -> str:
    found = shutil.which("uv")
    if found is None:
        tools = ROOT / ".uv"
        found = str(tools / ("Scripts/uv.exe" if WINDOWS else "bin/uv"))
        if not Path(found).exists():
            print("Found no conda, mamba, micromamba or uv. Installing uv in .uv/.", flush=True)
            call(sys.executable, "-m", "venv", tools)
            own_python = tools / ("Scripts/python.exe" if WINDOWS else "bin/python")
            call(own_python, "-m", "pip", "install", "-q", "uv")
    return found


def conda_create(folder: Path, packages: list[str]) -> bool:
    """False if there is no conda to do it with."""
    conda = next(filter(None, map(shutil.which, ["micromamba", "mamba", "conda"])), None)
    if conda:
        call(conda, "create", "-y", "-q", "-p", folder, "--override-channels", "-c", "conda-forge", *packages)
    return conda is not None


def create_environment() -> None:
    if ENV.exists():
        shutil.rmtree(ENV)  # left by a set-up that was cut short
    print(f"Creating a Python {PYTHON_VERSION} environment in {ENV}.", flush=True)
    if not conda_create(ENV, conda_packages()):
        call(uv(), "venv", "--python", PYTHON_VERSION, ENV)
    STAMP.touch()


def prepare(extras: str) -> None:
    """Install again only when the requirements have changed."""
    if not (STAMP.exists() and python().exists()):
        create_environment()
    requirements = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)).hexdigest()
    if STAMP.read_text() in (requirements + extras, requirements + EXTRAS["test"]):
        return
    print("Installing mlagents-transfer and what it needs.", flush=True)
    if (ENV / "conda-meta").is_dir():
        call(python(), "-m", "pip", "install", "-q", "torch<2.9", "-e", f".{extras}")
    else:
        call(uv(), "pip", "install", "-q", "--python", python(), "torch<2.9", "-e", f".{extras}")
    STAMP.write_text(requirements + extras)


def main(arguments: list[str]) -> None:
    if not arguments or arguments[0] not in EXTRAS:
        print(__doc__)
        sys.exit(0 if arguments[:1] in (["-h"], ["--help"]) else 2)
    task, *options = arguments
    prepare(EXTRAS[task])
    if task == "demo":
        call(
            ENV / ("Scripts/mlagents-transfer.exe" if WINDOWS else "bin/mlagents-transfer"), "demo", *options
        )
    else:
        if sys.platform == "linux" and not (TOOLS / "conda-meta" / "history").exists():
            conda_create(TOOLS, TOOL_PACKAGES)
        call(python(), "-m", "ruff", "check")
        call(python(), "-m", "ruff", "format", "--check")
        call(python(), "-m", "mypy")
        call(python(), "-m", "pytest", "-q", "-n", "2", "--dist", "loadgroup", *options)


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(130)
