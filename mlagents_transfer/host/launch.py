"""Where to find the programs that we start, and ports for them."""

import contextlib
import hashlib
import os
import random
import re
import shutil
import socket
import sys
import sysconfig
import tempfile
from pathlib import Path

from mlagents_transfer.errors import UserError

PLAYER = "mlagents-transfer-player"

# Below the ranges from which Linux, macOS and Windows pick the ports of outgoing connections.
_PORTS = (10_000, 32_000)


def _script(name: str) -> str:
    """The console script of this Python environment, whether or not that is activated."""
    folders = [sysconfig.get_path("scripts"), os.path.dirname(sys.executable), os.environ.get("PATH", "")]
    path = shutil.which(name, path=os.pathsep.join(folders))
    if path is None:
        raise UserError(f"{name} is not installed in {sys.prefix}. Install mlagents-transfer there with pip.")
    return path


def learn_command() -> list[str]:
    return [_script("mlagents-learn")]


def player_path() -> str:
    """In the form that ML-Agents can launch: with ".exe" in lower case, and on macOS as a bundle."""
    script = _script(PLAYER)
    return _bundle_of(script) if sys.platform == "darwin" else re.sub(r"(?i)\.exe$", ".exe", script)


def _bundle_of(script: str) -> str:
    """On macOS the temporary folder is the user's own."""
    environment = hashlib.sha256(os.fsencode(script)).hexdigest()[:16]
    bundle = Path(tempfile.gettempdir(), f"mlagents-transfer-{environment}", f"{PLAYER}.app")
    program = bundle / "Contents" / "MacOS" / PLAYER
    program.parent.mkdir(parents=True, exist_ok=True)
    with contextlib.suppress(FileExistsError):
        program.symlink_to(script)
    return str(bundle)


def resolve_env(path: str | None) -> str | None:
    """Let `--env` name the stand-in player without its folder. Any other value stays as it is."""
    return player_path() if path == PLAYER else path


def why_port_is_taken(is_editor: bool) -> str:
    if is_editor:
        return "The Editor's port is in use: stop the other run, or train a build with --env and --base-port."
    return "The player's port is in use, probably by another run: choose another, such as --base-port 6005."


def free_port(count: int = 1) -> int:
    """The first of `count` consecutive ports that nothing holds now."""
    for _ in range(100):
        first = random.SystemRandom().randrange(_PORTS[0], _PORTS[1] - count)
        if all(_is_free(port) for port in range(first, first + count)):
            return first
    raise UserError(f"Found no {count} free consecutive ports between {_PORTS[0]} and {_PORTS[1]}.")


def _is_free(port: int) -> bool:
    with socket.socket() as probe:
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True
