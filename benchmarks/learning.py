"""Run learning experiments with `compare`: python -m benchmarks.learning [PATTERN ...]

A second call continues where the first stopped.
"""

import argparse
import fnmatch
import sys
from pathlib import Path
from typing import Any

from benchmarks.tasks import TASKS, Task, Training
from mlagents_transfer.errors import UserError
from mlagents_transfer.experiments.arms import AS_WRITTEN, Arm
from mlagents_transfer.experiments.compare import compare
from mlagents_transfer.experiments.plan import Experiment
from mlagents_transfer.experiments.summary import Summary
from mlagents_transfer.experiments.wording import terminal_text
from mlagents_transfer.launch import PLAYER

_SOURCE_SEED = 10


def _experiment(training: Training, **rest: Any) -> Experiment:
    env_args = ["--scene", training.scene, *training.player_args]
    return Experiment(
        training.config, PLAYER, env_args, overrides=training.overrides, behavior=training.behavior, **rest
    )


def run_task(task: Task, out: Path, jobs: int | None = None) -> Summary:
    source = None
    if task.source is not None:
        experiment = _experiment(task.source, arms=[Arm("source", base=AS_WRITTEN)], seeds=[_SOURCE_SEED])
        source = compare(experiment, out / "source").runs[0].folder
    arms, baseline = task.arms, task.arms[-1].name
    experiment = _experiment(
        task.target, source=source, arms=arms, seeds=task.seeds, baseline=baseline, threshold=task.threshold
    )
    return compare(experiment, out / "target", jobs=jobs)


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Tasks: {', '.join(TASKS)}")
    parser.add_argument("patterns", nargs="*", default=["*"], metavar="PATTERN", help="such as 'parity-*'")
    parser.add_argument("--out", type=Path, default=Path("results/benchmarks"))
    parser.add_argument("--jobs", type=int)
    args = parser.parse_args(argv)
    if unknown := [pattern for pattern in args.patterns if not fnmatch.filter(TASKS, pattern)]:
        parser.error(f"no task matches {', '.join(unknown)}. The tasks are {', '.join(TASKS)}.")
    failed = 0
    for name in dict.fromkeys(name for pattern in args.patterns for name in fnmatch.filter(TASKS, pattern)):
        print(f"\n== {name}", flush=True)
        summary = run_task(TASKS[name], args.out / name, args.jobs)
        print(terminal_text(summary), flush=True)
        failed += summary.failed
    return 1 if failed else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except UserError as error:
        sys.exit(f"error: {error}")
