"""Does each Inspector edit keep the skill? python -m benchmarks.edits [PATTERN ...]

Each target runs in the Forager scene with nothing but --initialize-from, and stops once its last 32 episodes
have 90% of the source's return. A second call continues where the first stopped.
"""

import argparse
import fnmatch
import itertools
import json
import math
import os
import signal
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from mlagents.trainers.stats import StatsReporter, StatsWriter

from benchmarks import direct
from mlagents_transfer.host import launch
from mlagents_transfer.sources.events import read_points
from mlagents_transfer.sources.level import REWARD, read_level

_CONFIGS = Path(__file__).resolve().parents[1] / "config"
_BEHAVIOR = "Forager"
_SEEDS = range(11, 16)
_SOURCE_SEEDS = {"stock": 1, "ours": 10}
_SHARE = 0.9
_WINDOW = 32
_MAX_STEPS = 48_000
_FROM_EXPORT = "export:"
_SCRATCH = "scratch"  # in place of an edit
# With both algorithms and both kinds of source.
_MAIN_EDITS = """
    none add-tag insert-value reorder-tags more-rays stack-rays remove-value remove-option remove-branch
    add-actuator export:add-branch add-tag,insert-value,add-actuator scratch
"""
# With PPO from a stock run. No mapping can undo the last.
_OTHER_EDITS = """
    append-value move-value stack-vector add-sensor insert-tag remove-tag fewer-rays ray-order rename-rays
    add-option insert-option add-continuous stack-rays,reorder-tags,remove-value scramble
"""


class Row(NamedTuple):
    edit: str
    algorithm: str
    source: str


class _Stopper(StatsWriter):
    """Notes the step at which the return is reached, and stops once the run has given its verdict."""

    def __init__(self, run: Path, threshold: float) -> None:
        self._run, self._threshold = run, threshold
        self._returns: list[float] = []
        self._step = 0
        self._reached: int | None = None

    def on_add_stat(self, category: str, key: str, value: float, aggregation: Any = None) -> None:
        if key == "Step":
            self._step = int(value)
        if key != REWARD:
            return
        self._returns.append(value)
        window = self._returns[-_WINDOW:]
        if self._reached is None and len(window) == _WINDOW and statistics.fmean(window) >= self._threshold:
            self._reached = self._step
        log = _log_of(self._run).read_text()
        warned, arrived = "did not arrive" in log, "The skill arrived" in log
        has_verdict = log.count("episodes); the source") > log.count("still being taught")
        if (self._reached and has_verdict) or warned or self._step >= _MAX_STEPS:
            result = {"steps": self._reached, "warned": warned, "arrived": arrived}
            _result_of(self._run).write_text(json.dumps(result))
            self._threshold = math.inf
            os.kill(os.getpid(), signal.SIGTERM)

    def write_stats(self, category: str, values: Any, step: int) -> None:
        pass


def _log_of(run: Path) -> Path:
    return Path(f"{run}.log")


def _result_of(run: Path) -> Path:
    return Path(f"{run}.json")


def _learn(run: Path, arguments: list[str], threshold: float | None) -> None:
    if threshold is not None:
        StatsReporter.add_writer(_Stopper(run, threshold))
    direct.main_with_log(arguments, _log_of(run))


def _train(
    run: Path, trainer: str, seed: int, *flags: str, edit: str = "none", until: float | None = None
) -> None:
    config = yaml.safe_load((_CONFIGS / f"{trainer[:3]}_transfer/Forager.yaml").read_text())
    config["behaviors"][_BEHAVIOR]["trainer_type"] = trainer
    path = Path(f"{run}.yaml")
    path.write_text(yaml.safe_dump(config))
    _log_of(run).write_text("")
    arguments = [
        str(path),
        "--force",
        f"--results-dir={run.parent}",
        f"--run-id={run.name}",
        f"--seed={seed}",
    ]
    arguments += [*flags, f"--env={launch.player_path()}"]
    arguments += ["--env-args", "--scene", _BEHAVIOR, *([] if edit == "none" else ["--edit", edit])]
    process = direct.PROCESSES.Process(target=_learn, args=(run, arguments, until))
    process.start()
    process.join()
    if process.exitcode:
        sys.exit(f"{run} failed: see {_log_of(run)}.")


def _from_scratch(out: Path, trainer: str, seed: int) -> Path:
    run = out / f"{trainer}-{seed}"
    if not (run / f"{_BEHAVIOR}.onnx").exists():
        _train(run, trainer, seed)
    return run


def _steps_from_scratch(run: Path, threshold: float) -> float:
    """To the start of the first summary that is good enough, so as not to flatter transfer."""
    points = [point for point in read_points(run / _BEHAVIOR) if REWARD in point.scalars]
    starts = [0, *(point.step for point in points)]
    good = (start for start, point in zip(starts, points, strict=False) if point.scalars[REWARD] >= threshold)
    return next(good, math.inf)


def _measure(row: Row, out: Path, pool: ThreadPoolExecutor) -> str:
    ours = f"{row.algorithm}_transfer"
    source = _from_scratch(out, ours if row.source == "ours" else row.algorithm, _SOURCE_SEEDS[row.source])
    level = read_level(source / _BEHAVIOR, None)
    assert level is not None
    threshold = _SHARE * level.final.mean
    start = source / f"{_BEHAVIOR}.onnx" if row.edit.startswith(_FROM_EXPORT) else source

    def target(seed: int) -> dict[str, Any]:
        run = out / "-".join([*row, str(seed)]).replace(":", "-")
        if not _result_of(run).exists():
            edit = row.edit.removeprefix(_FROM_EXPORT)
            _train(run, ours, seed, f"--initialize-from={start}", edit=edit, until=threshold)
        return json.loads(_result_of(run).read_text())

    if row.edit == _SCRATCH:
        runs = pool.map(lambda seed: _from_scratch(out, ours, seed), _SEEDS)
        results = [{"steps": _steps_from_scratch(run, threshold)} for run in runs]
    else:
        results = list(pool.map(target, _SEEDS))
    steps = [result["steps"] or math.inf for result in results]
    warned, arrived = (sum(result.get(key, 0) for result in results) for key in ("warned", "arrived"))
    return (
        f"{row.edit:<38}{row.algorithm} from {row.source:<6}{level.final.mean:5.2f}  "
        f"median {statistics.median(steps):>7,.0f}  most {max(steps):>7,.0f}  "
        f"arrived {arrived}  warned {warned}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "patterns", nargs="*", default=["*"], metavar="PATTERN", help="such as 'add-tag/ppo/*'"
    )
    parser.add_argument("--out", type=Path, default=Path("results/benchmarks/edits"))
    parser.add_argument("--jobs", type=int, default=2)
    args = parser.parse_args()
    rows = [Row(*item) for item in itertools.product(_MAIN_EDITS.split(), ("ppo", "sac"), _SOURCE_SEEDS)]
    rows += [Row(edit, "ppo", "stock") for edit in _OTHER_EDITS.split()]
    args.out.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(args.jobs) as pool:
        for row in rows:
            if any(fnmatch.fnmatch("/".join(row), pattern) for pattern in args.patterns):
                print(_measure(row, args.out.absolute(), pool), flush=True)


if __name__ == "__main__":
    main()
