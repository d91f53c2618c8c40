"""Train arms x seeds, and write the report."""

import contextlib
import dataclasses
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Protocol

from mlagents_transfer.errors import UserError
from mlagents_transfer.experiments.reporting.report import prepare_folder, write_report
from mlagents_transfer.experiments.reporting.runs import read_curve, read_run
from mlagents_transfer.experiments.reporting.summary import Summary
from mlagents_transfer.experiments.reporting.wording import number, printable
from mlagents_transfer.experiments.running import resume
from mlagents_transfer.experiments.running.arms import EQUAL_UPDATES
from mlagents_transfer.experiments.running.job import Job
from mlagents_transfer.experiments.running.local import Local
from mlagents_transfer.experiments.running.store import Comparison, Store
from mlagents_transfer.experiments.running.updates import MATCHED_ARMS, match_updates
from mlagents_transfer.experiments.running.workload import Experiment, plan_workload

_PROGRESS_SECONDS = 20


class Runner(Protocol):
    slots: int

    def env_fingerprint(self, env: str) -> str: ...
    def train(self, work: Job, folder: Path, files: Path, cancel: threading.Event) -> str: ...
    def close(self) -> None: ...


def _print(line: str) -> None:
    print(printable(line), flush=True)


def compare(
    experiment: Experiment,
    out: Path,
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    replace: bool = False,
    progress: Callable[[str], None] = _print,
    runner: Runner | None = None,
) -> Summary:
    """Train whatever `out` lacks. A run that fails is in the summary as failed, and raises nothing."""
    if jobs is not None and jobs < 1:
        raise UserError(f"--jobs must be at least 1, not {jobs}.")
    workload = plan_workload(experiment)
    for notice in workload.notices:
        progress(f"Note: {notice}")
    names = [arm.name for arm in experiment.arms]
    comparison = Comparison(
        workload.behavior, names, list(experiment.seeds), experiment.baseline, experiment.threshold
    )
    store = Store(out)
    with contextlib.ExitStack() as stack:
        runner = stack.enter_context(contextlib.closing(runner or _runner(scheduler, jobs)))
        arms = resume.identities(workload.jobs, runner.env_fingerprint)
        prepare_folder(out)
        stack.enter_context(_disk_errors(out))
        stack.enter_context(store.locked())
        store.comparison()  # Refuses one that is not ours.
        left = resume.remaining(workload.jobs, arms, store, replace)
        store.keep_source_levels(workload.source_levels)
        store.keep_inputs(workload.files)
        store.write_comparison(comparison)
        # All at once, so that an interruption cannot leave old runs among the new.
        for job in left:
            store.begin(job.arm, job.seed, arms[job.arm])
        done = len(workload.jobs) - len(left)
        progress(f"Runs: {done} finished before, {len(left)} to train, {runner.slots} at a time.")
        _Training(store, runner, workload.behavior, progress).run(left)
        return write_report(
            store.runs(comparison), out, baseline=comparison.baseline, threshold=comparison.threshold
        )


@contextlib.contextmanager
def _disk_errors(out: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(
            f"Cannot go on in {out}: {error}. Fix that, and run this again to continue."
        ) from error


def _runner(scheduler: str | None, jobs: int | None) -> Runner:
    if scheduler is None:
        return Local(jobs)
    try:
        from mlagents_transfer.experiments.running.cluster import Cluster
    except ImportError as error:
        raise UserError('--scheduler needs Dask. In the project\'s folder: pip install ".[dask]"') from error
    return Cluster(scheduler, jobs)


@dataclasses.dataclass
class _Training:
    """Its threads only wait for processes. All else happens on the caller's thread."""

    store: Store
    runner: Runner
    behavior: str
    progress: Callable[[str], None]

    def run(self, jobs: list[Job]) -> None:
        waiting = list(jobs)
        ended = 0
        running: dict[Future[str], Job] = {}
        cancel = threading.Event()
        with ThreadPoolExecutor(self.runner.slots) as threads:
            try:
                while waiting or running:
                    ready = [job for job in waiting if _is_ready(job, [*waiting, *running.values()])]
                    for job in ready[: self.runner.slots - len(running)]:
                        waiting.remove(job)
                        running[self._start(job, threads, cancel)] = job
                    done, _ = wait(running, _PROGRESS_SECONDS, FIRST_COMPLETED)
                    for future in done:
                        ended += 1
                        self.progress(
                            f"[{ended}/{len(jobs)}] {self._end(running.pop(future), future.result())}"
                        )
                    if not done:
                        for job in running.values():
                            self.progress(f"  {self._state(job)}")
            finally:
                cancel.set()

    def _start(self, job: Job, threads: ThreadPoolExecutor, cancel: threading.Event) -> Future[str]:
        if job.arm == EQUAL_UPDATES:
            matched = [self.store.run(arm, job.seed, self.behavior) for arm in MATCHED_ARMS]
            try:
                job = dataclasses.replace(job, config=match_updates(job.config, *matched))
            except UserError as error:
                return threads.submit(str, error)
        self.progress(f"  {_label(job)}: started")
        folder = self.store.folder(job.arm, job.seed)
        return threads.submit(self.runner.train, job, folder, self.store.inputs, cancel)

    def _end(self, job: Job, error: str) -> str:
        folder = self.store.folder(job.arm, job.seed)
        try:
            # ML-Agents also exits with 0 when it is interrupted, or the player quits.
            error = error or read_run(folder, job.arm, self.behavior).error
        except UserError as problem:
            error = str(problem)
        self.store.end(job.arm, job.seed, error)
        if error:
            return f"{_label(job)}: FAILED: {error}"
        curve = self.store.run(job.arm, job.seed, self.behavior).curve
        return f"{_label(job)}: final return {number(curve.final_return)} in {curve.total_seconds:,.0f} s"

    def _state(self, job: Job) -> str:
        curve = read_curve(self.store.folder(job.arm, job.seed), self.behavior)
        if not len(curve.returns):
            return f"{_label(job)}: running"
        return f"{_label(job)}: step {curve.total_steps:,}, return {curve.returns[-1]:.4g}"


def _is_ready(job: Job, unfinished: list[Job]) -> bool:
    awaited = (other for other in unfinished if other.seed == job.seed and other.arm in MATCHED_ARMS)
    return job.arm != EQUAL_UPDATES or not any(awaited)


def _label(job: Job) -> str:
    return f"{job.arm}, seed {job.seed}"
