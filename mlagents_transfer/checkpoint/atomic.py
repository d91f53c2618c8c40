"""Write a file whole or not at all.

Windows neither replaces nor removes a file that another program has open, such as Unity or a virus scanner.
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mlagents_envs.logging_util import get_logger

from mlagents_transfer.errors import UserError

logger = get_logger(__name__)

_PAUSES = (0.05, 0.2, 0.75, 2.0)  # seconds


@contextmanager
def atomic_path(path: str | Path, must_replace: bool = False) -> Iterator[Path]:
    """Yields a path to write, which replaces `path` only once it is complete and on disk.

    If `path` stays in use, the new file is left beside it, or with `must_replace` that is an error.
    """
    partial = Path(f"{path}.partial")
    try:
        partial.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        with open(partial, "rb+") as file:
            os.fsync(file.fileno())
        if _replace(partial, path):
            remove(_beside(path))
        elif must_replace:
            raise UserError(f"Cannot write {path}. If another program has it open, close that and try again.")
        else:
            os.replace(partial, _beside(path))
            logger.warning(f"Another program has {path} open, so its new version is {_beside(path)}.")
    except OSError as error:
        raise UserError(
            f"Cannot write {path}: {error.strerror or error}. Earlier files are unchanged."
        ) from error
    finally:
        with suppress(OSError):
            partial.unlink()


def write_whole(path: str | Path, data: bytes) -> None:
    with atomic_path(path) as partial:
        partial.write_bytes(data)


def newest_version(path: Path) -> Path:
    return _beside(path) if _beside(path).is_file() else path


def remove(path: str | Path) -> None:
    try:
        _beside(path).unlink(missing_ok=True)
        Path(path).unlink(missing_ok=True)
    except PermissionError:
        logger.warning(f"Another program has {path} open, so it stays, though it is out of date.")


def _beside(path: str | Path) -> Path:
    return Path(f"{path}.new")


def _replace(new: Path, path: str | Path) -> bool:
    for pause in (0, *_PAUSES):
        time.sleep(pause)
        with suppress(PermissionError):
            os.replace(new, path)
            return True
    return False
