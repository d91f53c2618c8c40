"""Run the Windows builds of Python, torch and ML-Agents under Wine: python -m benchmarks.wine [CHECK ...]

It needs Linux with Wine and micromamba. The first call builds the environment, which takes about 3 GB.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

# Unity's guide prescribes torch 2.2 for Windows. pip reads markers for Linux, so the list is spelled out.
_WITH_NEEDS = """
numpy==1.23.5 grpcio==1.48.2 protobuf==3.20.3 onnx==1.15.0 onnxruntime==1.17.3 cattrs==1.5.0
tensorboard==2.14.1 scipy==1.11.4 matplotlib==3.8.4 attrs pyyaml h5py pillow filelock jinja2 psutil tqdm
cloudpickle six sympy networkx fsspec typing-extensions pywin32 colorama pytest hypothesis gymnasium
setuptools<80
"""
_ALONE = "torch==2.2.2 mlagents==1.1.0 mlagents-envs==1.1.0"
# With Wine's own C runtime, torch does not load.
_DLLS = "ucrtbase,msvcp140,msvcp140_1,msvcp140_2,vcruntime140,vcruntime140_1,concrt140"
_PLAYER = "--env mlagents-transfer-player --env-args --scene"
_SHORT = """
default_settings:
  trainer_type: ppo_transfer
  hyperparameters: {{batch_size: 128, buffer_size: 512}}
  max_steps: {steps}
  summary_freq: 1000
"""
_CONFIGS = {
    "short.yaml": _SHORT.format(steps=2000),
    "longer.yaml": _SHORT.format(steps=4000),
    "chain.yaml": _SHORT.format(steps=2000) + "  transfer: {config: short.yaml, scene: 3DBallHard}\n",
}
_TESTS = "algorithms checkpoint config model scene sources trainers test_platforms.py"
# Each is a batch file's lines, and the files that they must leave.
CHECKS = {
    "doctor": (["mlagents-transfer doctor"], []),
    "chain": (
        [f'mlagents-learn chain.yaml --run-id "a chain" {_PLAYER} 3DBall'],
        ["results/a chain_transfer/3DBallHard.onnx"],
    ),
    "resume": (
        [
            f"mlagents-learn short.yaml --run-id stopped {_PLAYER} Goal2D",
            f"mlagents-learn longer.yaml --run-id stopped --resume {_PLAYER} Goal2D",
        ],
        ["results/stopped/Goal2D/Goal2D-4*.onnx"],
    ),
    "two-players": (
        [f"mlagents-learn short.yaml --run-id two --num-envs 2 {_PLAYER} Goal2D"],
        ["results/two/Goal2D.onnx"],
    ),
    "compare": (
        [
            f"mlagents-learn short.yaml --run-id old {_PLAYER} Goal2D",
            "mlagents-transfer compare short.yaml --source results\\old --behavior Goal2D --seeds 1 "
            f"--out compared {_PLAYER} Goal2D",
        ],
        ["compared/report.html"],
    ),
    "demo": (["mlagents-transfer demo"], ["results/demo_transfer/report/report.html"]),
    "tests": (
        ["cd ..\\project", "python -m pytest -q " + " ".join(f"tests/{name}" for name in _TESTS.split())],
        [],
    ),
}


def _windows(path: Path) -> str:
    return "Z:" + str(path).replace("/", "\\")


class Wine:
    def __init__(self, folder: Path) -> None:
        self._folder, self._python, self.work = folder, folder / "python", folder / "work"
        self._environment = os.environ | {
            "WINEPREFIX": str(folder / "prefix"),
            "WINEDEBUG": "-all",
            "WINEDLLOVERRIDES": f"mscoree,mshtml=;winedbg.exe=;{_DLLS}=n,b",
        }
        pip_settings = [name for name in self._environment if name.startswith("PIP_")]
        for name in ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE", *pip_settings):
            self._environment.pop(name, None)

    def run(self, lines: list[str]) -> bool:
        """Wine's PATHEXT is in lower case, unlike Windows'. Its Python starts only with a pipe for output."""
        folders = ";".join(_windows(self._python / name) for name in ("", "Scripts", "Library/bin"))
        setup = ["@echo off", "set PATHEXT=.COM;.EXE;.BAT;.CMD", f"set PATH={folders};%PATH%"]
        steps = [step for line in lines for step in (line, "if not %errorlevel%==0 exit 1")]
        self.work.mkdir(exist_ok=True)
        (self.work / "check.bat").write_text("\n".join([*setup, *steps, ""]), newline="\r\n")
        with subprocess.Popen(
            ["wine", "cmd", "/c", "check.bat"],
            cwd=self.work,
            env=self._environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        ) as process:
            for line in process.stdout or ():
                print(line.decode("cp1252", "replace").rstrip(), flush=True)
        return process.returncode == 0

    def build(self) -> None:
        """Everything but this project, once."""
        wheels, stamp = self._folder / "wheels", self._folder / "built"
        if stamp.exists() and stamp.read_text() == _WITH_NEEDS + _ALONE:
            return
        for folder in (self._python, wheels):
            shutil.rmtree(folder, ignore_errors=True)
        conda = (
            "micromamba create -y -q --override-channels -c conda-forge --platform win-64 python=3.10.12 pip"
        )
        subprocess.run([*conda.split(), "setuptools<80", "-p", self._python], check=True)
        # On Linux, conda puts pip where Windows' Python does not look.
        packages = self._python / "lib/python3.10/site-packages"
        shutil.copytree(packages, self._python / "Lib/site-packages", dirs_exist_ok=True)
        shutil.rmtree(self._python / "lib")
        download = [sys.executable, "-m", "pip", "download", "-q", "-d", str(wheels), "--only-binary=:all:"]
        download += ["--platform=win_amd64", "--python-version=3.10.12"]
        subprocess.run([*download, *_WITH_NEEDS.split()], check=True)
        subprocess.run([*download, "--no-deps", *_ALONE.split()], check=True)
        (self._folder / "wheels.txt").write_text("\n".join(map(_windows, wheels.iterdir())))
        self._install(f'--no-compile -r "{_windows(self._folder / "wheels.txt")}"')
        stamp.write_text(_WITH_NEEDS + _ALONE)

    def install_project(self) -> None:
        """A copy of the checkout, so that nothing is written into it."""
        project = self._folder / "project"
        for folder in (project, self.work):
            shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(ROOT, project, ignore=shutil.ignore_patterns(".*", "results", "build", "*.egg-info"))
        self._install(f'--no-build-isolation --force-reinstall "{_windows(project)}"')
        for name, text in _CONFIGS.items():
            (self.work / name).write_text(text, newline="\r\n")

    def _install(self, what: str) -> None:
        if not self.run([f"python -m pip install -q --no-index --no-deps {what}"]):
            sys.exit("pip failed under Wine.")

    def close(self) -> None:
        """Ends the processes of this prefix alone."""
        subprocess.run(["wineserver", "-k"], env=self._environment, check=False)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", default=list(CHECKS), help=f"of {', '.join(CHECKS)}")
    parser.add_argument("--out", type=Path, default=ROOT / "results/wine")
    args = parser.parse_args()
    if unknown := set(args.checks) - set(CHECKS):
        parser.error(f"there is no check {', '.join(unknown)}")
    if missing := [name for name in ("wine", "micromamba") if not shutil.which(name)]:
        parser.error(f"install {' and '.join(missing)} first")
    args.out.mkdir(parents=True, exist_ok=True)
    wine, results = Wine(args.out.resolve()), {}
    try:
        wine.build()
        wine.install_project()
        for name in args.checks:
            (lines, files), start = CHECKS[name], time.monotonic()
            results[name] = wine.run(lines) and all(any(wine.work.glob(file)) for file in files)
            print(f"== {name}: {'passed' if results[name] else 'FAILED'} in {time.monotonic() - start:.0f} s")
    finally:
        wine.close()
    return 0 if all(results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
