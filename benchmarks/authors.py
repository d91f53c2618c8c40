"""From our CartPole experiment towards the paper's, one change at a time: python -m benchmarks.authors

Each set-up keeps the changes before it. A second call continues where the first stopped.
"""

import argparse
import json
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import accumulate
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
from mlagents.torch_utils import torch

from benchmarks.dqn import Models, SetUp, train
from benchmarks.tasks.task import ONE, TEN
from mlagents_transfer.experiments.reporting.stats import Interval, interval

_CHANGES: dict[str, dict[str, Any]] = {
    "dqn": {},
    "discount": {"discount": 0.999},
    "batch-norm": {"batch_norm": True},
    "every-step": {"steps_per_update": 1},
    "batch-128": {"batch_size": 128},
    "convolutions": {"convolutions": ((16, 5, 2), (32, 5, 2), (32, 5, 2))},
}
_CHANGES_SO_FAR = accumulate(_CHANGES.values(), lambda earlier, change: earlier | change)
_SET_UPS = {name: SetUp(**keys) for name, keys in zip(_CHANGES, _CHANGES_SO_FAR, strict=True)}
_ARMS = ("transfer", "auxiliary", "random", "scratch")
_SOURCE_EPISODES, _EPISODES, _LAST_EPISODES = 200, 240, 20
_SOURCE_WEIGHT, _TARGET_WEIGHT = 1, 18


def _source_models(file: Path) -> Models:
    """One source serves all set-ups, and has the authors' own."""
    if not file.exists():
        returns, models = train(_SET_UPS["convolutions"], False, _SOURCE_EPISODES, ONE[0], _SOURCE_WEIGHT)
        print(f"The source ends at {np.mean(returns[-_LAST_EPISODES:]):.0f}.", flush=True)
        torch.save(models.state_dict(), file)
    models = Models()
    models.load_state_dict(torch.load(file, weights_only=True))
    return models


def _returns(out: Path, name: str, arm: str, seed: int) -> list[float]:
    file = out / f"{name}-{arm}-{seed}.json"
    if not file.exists():
        torch.set_num_threads(1)
        torch.manual_seed(seed)
        frozen = {"random": Models(), "transfer": _source_models(out / "source.pt")}.get(arm)
        weight = 0 if arm == "scratch" else _TARGET_WEIGHT
        file.write_text(json.dumps(train(_SET_UPS[name], True, _EPISODES, seed, weight, frozen)[0]))
    return json.loads(file.read_text())


def _text(figure: Interval) -> str:
    return f"{figure.mean:.0f} ({figure.low:.0f} to {figure.high:.0f})"


def _report(name: str, returns: dict[str, np.ndarray]) -> None:
    """Each arm's `returns` are (seeds, episodes)."""
    for measure, last in (
        (f"the last {_LAST_EPISODES} episodes", _LAST_EPISODES),
        ("all episodes", _EPISODES),
    ):
        means = {arm: values[:, -last:].mean(1) for arm, values in returns.items()}
        print(f"{name}, mean return of {measure}:")
        for arm, values in means.items():
            has_lead = "transfer" in means and arm != "transfer"
            lead = f"; transfer leads by {_text(interval(means['transfer'], values))}" if has_lead else ""
            print(f"  {arm}: {_text(interval(values))}{lead}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set-ups", nargs="+", choices=list(_SET_UPS), default=list(_SET_UPS))
    parser.add_argument("--arms", nargs="+", choices=_ARMS, default=_ARMS)
    parser.add_argument("--seeds", nargs="+", type=int, default=TEN)
    parser.add_argument("--out", type=Path, default=Path("results/benchmarks/authors"))
    parser.add_argument("--jobs", type=int)
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)
    _source_models(args.out / "source.pt")
    with ProcessPoolExecutor(args.jobs, get_context("spawn")) as pool:
        for name in args.set_ups:
            runs = {arm: pool.map(partial(_returns, args.out, name, arm), args.seeds) for arm in args.arms}
            _report(name, {arm: np.array(list(returns)) for arm, returns in runs.items()})


if __name__ == "__main__":
    main()
