"""Package metadata lives in pyproject.toml. This only puts the configs in a wheel, for the demo."""

from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py


class BuildWithConfigs(build_py):
    def run(self) -> None:
        super().run()
        self.copy_tree("config", str(Path(self.build_lib, "mlagents_transfer", "shipped_configs")))


setup(cmdclass={"build_py": BuildWithConfigs})
