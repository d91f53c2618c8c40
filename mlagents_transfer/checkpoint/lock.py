"""One process at a time writes a run."""

from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from mlagents_transfer.errors import UserError

_WAIT_SECONDS = 2  # for the workers of a trainer that was just killed


def lock_run(run: str | Path) -> BaseFileLock:
    """The system releases the lock when the process ends, so a crash leaves none behind."""
    lock = FileLock(Path(run, "run_logs", "run.lock"))
    try:
        lock.acquire(timeout=_WAIT_SECONDS)
    except Timeout:
        raise UserError(
            f"Another mlagents-learn is training {run}. Stop it, or choose another run id."
        ) from None
    return lock
