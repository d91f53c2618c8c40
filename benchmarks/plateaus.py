"""Does a transfer end as high as a run from scratch? python -m benchmarks.plateaus [PATTERN ...]

Every step counts. A summary without an episode of the agent's own, as while a challenger trains, counts as
the one before it. The final return is that of the model which the log names, over the same episodes for each
run. A second call continues where the first stopped.
"""

import argparse
import fnmatch
import math
import re
import statistics
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import direct
from benchmarks.exports import mean_return, step_of
from benchmarks.sources import Old, train
from benchmarks.tasks.task import export_keys
from mlagents_transfer.sources.events import read_points
from mlagents_transfer.sources.level import REWARD

_SUMMARIES = 20
_CHECKPOINTS = 10
_EPISODES, _CHECKPOINT_EPISODES = 96, 24


class Case(NamedTuple):
    source: Old
    edit: str
    steps: int  # by which scratch has levelled off
    via: str = ""  # a case whose run without a challenger is the source, and whose scratch is the baseline

    @property
    def scene(self) -> str:
        return " ".join([*self.source.env_args[1:], *(["--edit", self.edit] if self.edit else [])])


_COURIER, _FORAGER = Old("Courier", "stock", "raw", "strong"), Old("Forager", "stock", "normalized", "strong")
_SAC = Old("Courier", "ours", "raw", "strong", "sac")
CASES = {
    "richer-goal/ppo": Case(_COURIER, "richer-goal", 160_000),
    "far-goal/ppo": Case(_COURIER, "far-goal", 160_000),
    "stuck/ppo": Case(_COURIER, "richer-goal", 160_000, via="richer-goal/ppo"),
    "turbo/ppo": Case(_COURIER, "add-turbo", 160_000),
    "useless-input/ppo": Case(_COURIER, "insert-vector", 160_000),
    "no-edit/ppo": Case(_COURIER, "", 160_000),
    "no-edit-rays/ppo": Case(_FORAGER, "", 160_000),
    "gold/ppo": Case(_FORAGER, "add-gold", 160_000),
    "richer-goal/sac": Case(_SAC, "richer-goal", 80_000),
    "steering-far-goal/sac": Case(_SAC._replace(scene="Steering"), "far-goal", 80_000),
}


class Run(NamedTuple):
    curve: np.ndarray
    challenger_steps: int
    final: float
    lowest_export: float  # in the run's first half

    def share_of_run_until(self, goal: float) -> float:
        """To the end of the first of two summaries that reach it together."""
        reached = np.flatnonzero((self.curve[:-1] + self.curve[1:]) / 2 >= goal)
        return (reached[0] + 1) / _SUMMARIES if len(reached) else math.inf


def _trained(name: str, arm: str, seed: int, out: Path) -> Path:
    case = CASES[name]
    run = out / f"{(case.via if case.via and arm == 'scratch' else name).replace('/', '-')}-{arm}-{seed}"
    if not (run / f"{case.source.behavior}.onnx").exists():
        config = case.source.config()
        section = config["behaviors"][case.source.behavior]
        section |= {"max_steps": case.steps, "summary_freq": case.steps // _SUMMARIES}
        section |= export_keys(case.steps // _CHECKPOINTS)
        section["hyperparameters"] |= {"sample_steps": 0, "challenge": arm != "no-challenger"}
        flags = [] if arm == "scratch" else [f"--initialize-from={_source(case, out)}"]
        train(run, config, seed, case.scene.split(), flags)
    return run


def _source(case: Case, out: Path) -> Path:
    return _trained(case.via, "no-challenger", 1, out) if case.via else case.source.trained(out)


def _score(model: Path, scene: str, episodes: int) -> float:
    if not (cache := model.with_suffix(f".{episodes}.txt")).exists():
        cache.write_text(str(mean_return(model, scene, episodes)))
    return float(cache.read_text())


def _run(name: str, arm: str, seed: int, out: Path) -> Run:
    case, run = CASES[name], _trained(name, arm, seed, out)
    behavior, log = case.source.behavior, run.with_suffix(".log").read_text()
    returns = [point.scalars.get(REWARD) for point in read_points(run / behavior) if point.step]
    curve = [next(value for value in returns if value is not None)]
    for value in returns[:_SUMMARIES]:
        curve.append(curve[-1] if value is None else value)
    marks = re.findall(r"(?:At step|challenger has .* by step) ([\d,]+\d)", log)
    steps = np.array([int(mark.replace(",", "")) for mark in marks])
    named = run / f"{behavior}{'-best' * ('-best.onnx in Unity' in log)}.onnx"
    exports = sorted((run / behavior).glob("*.onnx"), key=step_of)[: _CHECKPOINTS // 2] * (arm == "transfer")
    return Run(
        np.array(curve[1:]),
        int((steps[1::2] - steps[::2]).sum()),
        _score(named, case.scene, _EPISODES),
        min((_score(model, case.scene, _CHECKPOINT_EPISODES) for model in exports), default=math.nan),
    )


def _summary(runs: list[Run], scratch: float, case: Case) -> str:
    finals = [run.final for run in runs]
    steps = statistics.median(run.share_of_run_until(0.9 * scratch) for run in runs) * case.steps
    return (
        f"final {statistics.fmean(finals):.1f} ({min(finals):.1f} to {max(finals):.1f}), "
        f"{sum(final >= 0.95 * scratch for final in finals)} of {len(runs)} at 95% of scratch's, "
        f"median steps to 90% of it {steps:,.0f}, "
        f"lowest exports {' '.join(f'{run.lowest_export:.1f}' for run in runs)}, "
        f"challengers {sum(run.challenger_steps > 0 for run in runs)}, "
        f"for {statistics.fmean(run.challenger_steps for run in runs) / case.steps:.1%} of the steps"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], metavar="PATTERN", help=", ".join(CASES))
    parser.add_argument("--arms", nargs="+", default=["scratch", "transfer"], help="also no-challenger")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=21, help="tuning used those below 21")
    parser.add_argument("--out", type=Path, default=Path("results/benchmarks/mappings"))
    parser.add_argument("--jobs", type=int, default=2)
    args = parser.parse_args()
    out, seeds = args.out.absolute(), range(args.first_seed, args.first_seed + args.seeds)
    out.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(args.jobs, direct.PROCESSES) as pool:
        for name in (name for name in CASES if any(fnmatch.fnmatch(name, x) for x in args.patterns)):
            old = _source(CASES[name], out) / f"{CASES[name].source.behavior}.onnx"
            scene = CASES[name].scene if CASES[name].via else CASES[name]._replace(edit="").scene
            print(f"{name}, the source in its own scene: {_score(old, scene, _CHECKPOINT_EPISODES):.1f}")
            scratch = math.nan
            for arm in args.arms:
                runs = [job.result() for job in [pool.submit(_run, name, arm, seed, out) for seed in seeds]]
                scratch = statistics.fmean(run.final for run in runs) if arm == "scratch" else scratch
                print(f"{name}, {arm}: {_summary(runs, scratch, CASES[name])}", flush=True)


if __name__ == "__main__":
    main()
