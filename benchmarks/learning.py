"""Run learning experiments with `compare`: python -m benchmarks.learning [PATTERN ...]

A second call continues where the first stopped.
"""

import argparse
import fnmatch
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.direct import DirectRunner
from benchmarks.exports import first_good_export, is_ball, mean_return
from benchmarks.tasks import TASKS
from benchmarks.tasks.task import Task
from mlagents_transfer import cli
from mlagents_transfer.errors import UserError
from mlagents_transfer.experiments.reporting.summary import THRESHOLD_SHARE, Summary
from mlagents_transfer.experiments.reporting.wording import terminal_text
from mlagents_transfer.experiments.running.compare import compare
from mlagents_transfer.experiments.running.workload import Experiment
from mlagents_transfer.host.launch import PLAYER

DEFAULT_OUT = Path("results/benchmarks")
_EPISODES, _GOOD_BALL = 48, 90


def run_task(name: str, out: Path, jobs: int | None = None) -> Summary:
    task = TASKS[name]
    source, threshold = task.source, task.threshold
    if isinstance(source, str):
        (run,) = run_task(source, out, jobs).runs
        if threshold is None:
            low, high = (
                mean_return(model, TASKS[source].scene, _EPISODES)
                for model in (None, run.folder / f"{run.behavior}.onnx")
            )
            threshold = low + THRESHOLD_SHARE * (high - low)
            print(f"Random actions score {low:.3g}, and the source {high:.3g}.")
        source = (
            _converted(run.folder, TASKS[source], out / f"{name}-source") if task.converted else run.folder
        )
    experiment = Experiment(
        task.config,
        PLAYER,
        task.env_args,
        source,
        task.arms,
        task.seeds,
        task.overrides,
        task.behavior,
        task.arms[-1].name,
        threshold,
    )
    return compare(experiment, out / name, runner=DirectRunner(jobs or os.cpu_count()))


def _converted(run: Path, task: Task, new: Path) -> Path:
    arguments = [
        str(run.absolute()),
        f"--results-dir={new.parent}",
        f"--run-id={new.name}",
        f"--env={PLAYER}",
    ]
    if not new.exists() and cli.main(["convert", *arguments, "--env-args", *task.env_args]):
        raise UserError(f"{run} could not be converted.")
    return new


def _details(task: Task, summary: Summary) -> Iterator[str]:
    thresholds = {summary.threshold or 0}
    if is_ball(task.scene):
        thresholds.add(_GOOD_BALL)
    for name, arm in summary.arms.items():
        runs = [run for run in arm.runs if run.status != "failed"]
        lowest = ", ".join(f"{run.curve.returns.min():.3g}" for run in runs)
        yield f"{name}: lowest summary of each seed: {lowest}"
        if task.figure is not None:
            yield f"{name}: {task.figure(runs)}"
        for threshold in sorted(thresholds) if task.export_episodes else ():
            firsts = [first_good_export(run, task.scene, threshold, task.export_episodes) for run in runs]
            texts = [f"{first.step:,} ({first.seconds:.0f} s)" if first else "never" for first in firsts]
            yield f"{name}: step of the first export that scores {threshold:.3g}: {', '.join(texts)}"


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Tasks: {', '.join(TASKS)}")
    parser.add_argument("patterns", nargs="*", default=["*"], metavar="PATTERN", help="such as 'parity-*'")
    parser.add_argument("--out", type=Path, default=DEFAULT_OUT)
    parser.add_argument("--jobs", type=int)
    args = parser.parse_args(argv)
    if unknown := [pattern for pattern in args.patterns if not fnmatch.filter(TASKS, pattern)]:
        parser.error(f"no task matches {', '.join(unknown)}. The tasks are {', '.join(TASKS)}.")
    failed = 0
    for name in dict.fromkeys(name for pattern in args.patterns for name in fnmatch.filter(TASKS, pattern)):
        print(f"\n== {name}", flush=True)
        summary = run_task(name, args.out, args.jobs)
        print(terminal_text(summary), *_details(TASKS[name], summary), sep="\n", flush=True)
        failed += summary.failed
    return 1 if failed else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except UserError as error:
        sys.exit(f"error: {error}")
