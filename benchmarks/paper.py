"""The test of the paper's claim on CartPole, from a vector to pictures: python -m benchmarks.paper

The claim holds if transfer's paired lead over scratch, in the last 20 of 240 episodes, has a 95% interval
above zero. The gain comes from the source only if its lead over random frozen models has one too.
A second call continues where the first stopped.
"""

import argparse
import json
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from mlagents.torch_utils import torch

from benchmarks.dqn import Models, train
from mlagents_transfer.experiments.reporting.stats import Interval, interval

ARMS = ("transfer", "auxiliary", "random", "scratch")
# The targets take the sources in turn.
SOURCE_SEEDS, SEEDS = (101, 102, 103), range(11, 31)
_SOURCE_EPISODES, _EPISODES, _LAST_EPISODES = 200, 240, 20
_SOURCE_WEIGHT, _TARGET_WEIGHT = 1, 18


def source_models(out: Path, seed: int) -> Models:
    file = out / f"source-{seed}.pt"
    if not file.exists():
        returns, models = train(False, _SOURCE_EPISODES, seed, _SOURCE_WEIGHT)
        print(f"Source {seed} ends at {np.mean(returns[-_LAST_EPISODES:]):.0f}.", flush=True)
        torch.save(models.state_dict(), file)
    models = Models()
    models.load_state_dict(torch.load(file, weights_only=True))
    return models


def target_returns(out: Path, arm: str, seed: int) -> list[int]:
    """A seed gives every arm the same first weights, and the same starts of its episodes."""
    file = out / f"{arm}-{seed}.json"
    if not file.exists():
        torch.set_num_threads(1)
        source = source_models(out, SOURCE_SEEDS[seed % len(SOURCE_SEEDS)])
        torch.manual_seed(seed)
        frozen = {"random": Models(), "transfer": source}.get(arm)
        weight = 0 if arm == "scratch" else _TARGET_WEIGHT
        file.write_text(json.dumps(train(True, _EPISODES, seed, weight, frozen)[0]))
    return json.loads(file.read_text())


def _text(figure: Interval) -> str:
    return f"{figure.mean:.0f} ({figure.low:.0f} to {figure.high:.0f})"


def report(returns: dict[str, np.ndarray]) -> None:
    """Each arm's `returns` are (seeds, episodes)."""
    for last in (_LAST_EPISODES, _EPISODES):
        print(f"Mean return of the last {last} episodes:")
        means = {arm: values[:, -last:].mean(1) for arm, values in returns.items()}
        for arm, values in means.items():
            lead = f"; transfer leads by {_text(interval(means['transfer'] - values))}"
            print(f"  {arm}: {_text(interval(values))}{'' if arm == 'transfer' else lead}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("results/benchmarks/paper"))
    parser.add_argument("--jobs", type=int)
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)
    for seed in SOURCE_SEEDS:
        source_models(args.out, seed)
    with ProcessPoolExecutor(args.jobs, get_context("spawn")) as pool:
        runs = {arm: pool.map(partial(target_returns, args.out, arm), SEEDS) for arm in ARMS}
        report({arm: np.array(list(returns)) for arm, returns in runs.items()})


if __name__ == "__main__":
    main()
