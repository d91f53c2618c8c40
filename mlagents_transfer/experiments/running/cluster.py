"""Run jobs on a Dask cluster. No disk is shared: inputs travel with the job, and the run comes back."""

import asyncio
import io
import tempfile
import threading
import warnings
import zipfile
from importlib.metadata import version
from pathlib import Path

from distributed import Client, KilledWorker, Reschedule, Status, get_worker

from mlagents_transfer.errors import UserError, reason
from mlagents_transfer.experiments.running import inputs, job

_CONNECT_SECONDS = 30


class Cluster:
    def __init__(self, address: str, jobs: int | None) -> None:
        try:
            self._client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise UserError(
                f"No Dask scheduler answers at {address} ({error}). Check --scheduler."
            ) from error
        try:
            self._client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
        except asyncio.TimeoutError as error:
            self.close()
            raise UserError(
                f"The scheduler at {address} has no workers. Start some with `dask worker`."
            ) from error
        self.slots = jobs or sum(self._client.nthreads().values())
        # Dask suggests scattering a large source, but scattered data is lost with the worker that holds it.
        warnings.filterwarnings("ignore", "Sending large graph")

    def env_fingerprint(self, env: str) -> str:
        try:
            answers = set(self._client.run(_describe, env).values())
        except UserError as error:
            raise UserError(f"On a Dask worker: {error}") from error
        except ImportError as error:
            raise UserError(
                f"Install mlagents-transfer on the scheduler and every worker: {error}."
            ) from error
        if {release for release, _ in answers} != {version("mlagents-transfer")}:
            raise UserError(f"Install mlagents-transfer {version('mlagents-transfer')} on every Dask worker.")
        if len(answers) > 1:
            raise UserError(f"The Dask workers have different builds at {env}. Copy the same one to each.")
        return answers.pop()[1]

    def train(self, work: job.Job, folder: Path, files: Path, cancel: threading.Event) -> str:
        """If the worker dies, the scheduler starts the job again on another."""
        contents = {name: (files / name).read_bytes() for name in work.inputs}
        future = self._client.submit(_train_on_worker, work, contents, pure=False)
        while not future.done():
            if cancel.wait(0.2):
                future.cancel()
                return "cancelled"
        if future.cancelled():
            raise UserError("The Dask scheduler went away. Run the same command again to continue.")
        try:
            error, archive = future.result()
        except KilledWorker:
            return "every Dask worker that took it died"
        except Exception as problem:  # Whatever one worker cannot do must not end the other runs.
            return f"on a Dask worker: {reason(problem) or type(problem).__name__}"
        with zipfile.ZipFile(io.BytesIO(archive)) as run:
            run.extractall(folder)
        return error

    def close(self) -> None:
        self._client.close()


def _describe(env: str) -> tuple[str, str]:
    return version("mlagents-transfer"), inputs.env_fingerprint(env)


def _train_on_worker(work: job.Job, contents: dict[str, bytes]) -> tuple[str, bytes]:
    worker = get_worker()
    task = worker.state.tasks[worker.get_current_task()]

    def cancelled() -> bool:
        """Dask never interrupts a task. It only marks one whose client has cancelled it or gone."""
        return task.state == "cancelled" or worker.status in (Status.closing, Status.closed)

    # Dask clears its own directory of what a killed worker left.
    with tempfile.TemporaryDirectory(dir=worker.local_directory, ignore_cleanup_errors=True) as temporary:
        files = Path(temporary, "inputs")
        folder = Path(temporary, "run")
        for name, content in contents.items():
            (files / name).parent.mkdir(parents=True, exist_ok=True)
            (files / name).write_bytes(content)
        error = job.train(work, folder, files, one_thread=True, cancelled=cancelled)
        if cancelled():
            raise Reschedule  # Not a result: if anyone still wants this run, it starts again.
        archive = io.BytesIO()
        with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as run:
            for path in folder.rglob("*"):
                # A saved replay can be gigabytes, and serves only to resume.
                if path.is_file() and "replay" not in path.stem.split("_"):
                    run.write(path, path.relative_to(folder))
        return error, archive.getvalue()
