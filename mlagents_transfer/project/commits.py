"""A project as it was, from git. Only plumbing commands run, which follow no hook, filter or remote."""

import contextlib
import os
import shutil
import subprocess
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from mlagents_transfer.project.files import PREFAB, SCENE, Files

_NEAREST = 4  # commits, on each side of a run
_TIMEOUT = 20


class NoHistoryError(Exception):
    """Its text says why."""


class Commit(NamedTuple):
    name: str
    time: int

    def __str__(self) -> str:
        return f"commit {self.name[:8]} of {datetime.fromtimestamp(self.time):%Y-%m-%d %H:%M}"


class Repository:
    def __init__(self, folder: Path) -> None:
        git = shutil.which("git")
        if git is None or Path(git).parent == Path(os.curdir):  # Windows also looks in the working folder
            raise NoHistoryError("git is not installed")
        self._command = [git, "-C", str(folder), "-c", "core.fsmonitor=false"]
        # With no protocol allowed, a partial clone does not fetch what it lacks.
        self._environment = os.environ | {"GIT_ALLOW_PROTOCOL": "", "GIT_OPTIONAL_LOCKS": "0"}

    def around(self, time: float) -> tuple[list[Commit], list[Commit]]:
        """The commits to scenes or prefabs before this time, and after it. The nearest are first."""
        query = ["rev-list", "--timestamp", "--first-parent"]
        paths = ["HEAD", "--", f"*{SCENE}", f"*{PREFAB}"]
        before = self._run(*query, f"--max-count={_NEAREST}", f"--min-age={int(time)}", *paths)
        after = self._run(*query, "--reverse", f"--max-age={int(time) + 1}", *paths)
        return _commits(before), _commits(after)[:_NEAREST]

    @property
    def is_shallow(self) -> bool:
        return self._run("rev-parse", "--is-shallow-repository").strip() == b"true"

    @contextlib.contextmanager
    def files(self, commit: Commit) -> Iterator[Files]:
        entries = (
            line.partition(b"\t") for line in self._run("ls-tree", "-rz", commit.name).split(b"\0")[:-1]
        )
        blobs = {os.fsdecode(path): about.split()[2] for about, _, path in entries}
        pipe, command = subprocess.PIPE, [*self._command, "cat-file", "--batch"]
        with subprocess.Popen(
            command, -1, None, pipe, pipe, subprocess.DEVNULL, env=self._environment
        ) as git:

            def read(path: str) -> bytes:
                assert git.stdin and git.stdout
                git.stdin.write(blobs[path] + b"\n")
                git.stdin.flush()
                if len(header := git.stdout.readline().split()) != 3:
                    raise NoHistoryError(f"this clone lacks the files of {commit}")
                data = git.stdout.read(int(header[2]))
                git.stdout.readline()
                return data

            yield Files(blobs, read)

    def _run(self, *arguments: str) -> bytes:
        try:
            command = [*self._command, *arguments]
            return subprocess.run(
                command, capture_output=True, check=True, timeout=_TIMEOUT, env=self._environment
            ).stdout
        except (OSError, subprocess.SubprocessError):
            raise NoHistoryError("git shows no history of the project") from None


def _commits(listing: bytes) -> list[Commit]:
    return [Commit(name, int(time)) for time, name in map(str.split, listing.decode().splitlines())]
