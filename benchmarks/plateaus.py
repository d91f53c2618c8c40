"""Does a transfer end as high as a run from scratch? python -m benchmarks.plateaus [PATTERN ...]

Every step counts. A summary without an episode of the agent's own, as while a challenger trains, counts as
the one before it. A second call continues where the first stopped.
"""

import argparse
import fnmatch
import math
import re
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import yaml

from benchmarks import direct
from benchmarks.sources import Old
from mlagents_transfer.host import launch
from mlagents_transfer.sources.events import read_points
from mlagents_transfer.sources.level import REWARD

_SUMMARIES = 20
_FINAL_SUMMARIES = 4


class Case(NamedTuple):
    source: Old
    edit: str
    steps: int  # by which scratch has levelled off


_COURIER, _FORAGER = Old("Courier", "stock", "raw", "strong"), Old("Forager", "stock", "normalized", "strong")
_SAC = Old("Courier", "ours", "raw", "strong", "sac")
CASES = {
    "richer-goal/ppo": Case(_COURIER, "richer-goal", 160_000),
    "far-goal/ppo": Case(_COURIER, "far-goal", 160_000),
    "turbo/ppo": Case(_COURIER, "add-turbo", 160_000),
    "useless-input/ppo": Case(_COURIER, "insert-vector", 160_000),
    "gold/ppo": Case(_FORAGER, "add-gold", 160_000),
    "richer-goal/sac": Case(_SAC, "richer-goal", 80_000),
    "steering-far-goal/sac": Case(_SAC._replace(scene="Steering"), "far-goal", 80_000),
}


class Run(NamedTuple):
    curve: np.ndarray
    challenger_steps: int

    @property
    def final(self) -> float:
        return float(self.curve[-_FINAL_SUMMARIES:].mean())

    def share_of_run_until(self, goal: float) -> float:
        """To the end of the first of two summaries that reach it together."""
        reached = np.flatnonzero((self.curve[:-1] + self.curve[1:]) / 2 >= goal)
        return (reached[0] + 1) / _SUMMARIES if len(reached) else math.inf


def _run(name: str, arm: str, seed: int, out: Path) -> Run:
    case, run = CASES[name], out / f"{name.replace('/', '-')}-{arm}-{seed}"
    behavior, log, config = case.source.behavior, run.with_suffix(".log"), case.source.config()
    if not (run / f"{behavior}.onnx").exists():
        section = config["behaviors"][behavior]
        section |= {"max_steps": case.steps, "summary_freq": case.steps // _SUMMARIES}
        section["hyperparameters"] |= {"sample_steps": 0, "challenge": arm != "no-challenger"}
        run.with_suffix(".yaml").write_text(yaml.safe_dump(config))
        flags = [f"--results-dir={out}", f"--run-id={run.name}", f"--seed={seed}", "--force"]
        flags += [] if arm == "scratch" else [f"--initialize-from={case.source.trained(out)}"]
        player = [f"--env={launch.player_path()}", "--env-args", *case.source.env_args, "--edit", case.edit]
        if direct.run([str(run.with_suffix(".yaml")), *flags, *player], log):
            sys.exit(f"{run} failed: see {log}.")
    returns = [point.scalars.get(REWARD) for point in read_points(run / behavior) if point.step]
    curve = [next(value for value in returns if value is not None)]
    for value in returns[:_SUMMARIES]:
        curve.append(curve[-1] if value is None else value)
    steps = [
        int(x.replace(",", ""))
        for x in re.findall(r"(?:At step|challenger has .* by step) ([\d,]+\d)", log.read_text())
    ]
    return Run(np.array(curve[1:]), steps[1] - steps[0] if steps else 0)


def _summary(runs: list[Run], scratch: float, case: Case) -> str:
    finals = [run.final for run in runs]
    steps = statistics.median(run.share_of_run_until(0.9 * scratch) for run in runs) * case.steps
    return (
        f"final {statistics.fmean(finals):.1f} ({min(finals):.1f} to {max(finals):.1f}), "
        f"{sum(final >= 0.95 * scratch for final in finals)} of {len(runs)} at 95% of scratch's, "
        f"median steps to 90% of it {steps:,.0f}, lowest summary {min(run.curve.min() for run in runs):.1f}, "
        f"challengers {sum(run.challenger_steps > 0 for run in runs)}, "
        f"for {statistics.fmean(run.challenger_steps for run in runs) / case.steps:.0%} of the steps"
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
    with ThreadPoolExecutor(args.jobs) as pool:
        for name in (name for name in CASES if any(fnmatch.fnmatch(name, x) for x in args.patterns)):
            CASES[name].source.trained(out)
            scratch = math.nan
            for arm in args.arms:
                runs = [job.result() for job in [pool.submit(_run, name, arm, seed, out) for seed in seeds]]
                scratch = statistics.fmean(run.final for run in runs) if arm == "scratch" else scratch
                print(f"{name}, {arm}: {_summary(runs, scratch, CASES[name])}", flush=True)


if __name__ == "__main__":
    main()
