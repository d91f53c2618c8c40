"""Our trainers' speed and memory beside stock's: python -m benchmarks.speed [PART ...]

Contenders take turns, and each round gives one ratio. Run it on an idle machine.
"""

import argparse
import functools
import gc
import platform
import statistics
import sys
import tempfile
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from mlagents.torch_utils import torch
from mlagents_envs.base_env import BehaviorSpec

from benchmarks import updates, whole_runs
from benchmarks.synthetic import behavior_spec, feed, make_trainer
from benchmarks.updates import SIZES, Contender
from benchmarks.whole_runs import Run

_RUNS = [
    Run("ppo", "3DBall", 12, 60_000),
    Run("ppo", "Goal2D", 128, 120_000),
    Run("ppo", "Forager", 128, 120_000),
    Run("sac", "3DBall", 12, 24_000),
    Run("poca", "Dungeon", 32, 42_000),
    Run("ppo", "3DBall", 12, 36_000, step_ms=1),
    Run("ppo", "3DBall", 12, 36_000, step_ms=5),
]
_PLAIN_WAYS = [
    ("public-server", _RUNS[0]),
    ("small-batches", _RUNS[0]),
    ("default-allocator", _RUNS[4]),
    ("updates-at-once", _RUNS[3]),
    ("updates-at-once", _RUNS[3]._replace(steps=12_000, step_ms=5)),
]


def take_turns(contenders: dict[str, Contender], rounds: int, warm_up: bool = True) -> dict[str, list[float]]:
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    for number in range(rounds + warm_up):
        for name in list(contenders)[:: 1 if number % 2 else -1]:
            gc.collect()
            seconds[name].append(contenders[name]())
    return {name: values[warm_up:] for name, values in seconds.items()}


def ratio(slower: list[float], faster: list[float]) -> str:
    ratios = [a / b for a, b in zip(slower, faster, strict=True)]
    return f"{statistics.median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"


def update_times(rounds: int) -> Iterator[str]:
    for algorithm, make in (("sac", updates.sac), ("ppo", updates.ppo)):
        for size in SIZES[algorithm]:
            baselines = functools.partial(updates.stable_baselines3, algorithm, size)
            ours = functools.partial(make, f"{algorithm}_transfer", size)
            with ExitStack() as stack:
                start = functools.partial(updates.in_own_process, stack)
                peers = {
                    "stock": start(functools.partial(make, algorithm, size)),
                    "Stable-Baselines3": start(baselines),
                    "that with our allocator settings": start(baselines, keeps_memory=True),
                }
                networks = {
                    "stock's network": start(ours, keeps_memory=True),
                    "the narrow network": start(
                        functools.partial(ours, **updates.narrow_keys(size)), keeps_memory=True
                    ),
                }
                if algorithm == "ppo":
                    layers = functools.partial(updates.ppo_layers, size)
                    networks["the hidden layers of stock's network alone"] = start(layers, keeps_memory=True)
                seconds = take_turns(peers | networks, rounds)
            yield (
                f"{algorithm.upper()} update, {size.name} size; stock takes "
                f"{1000 * statistics.median(seconds['stock']):.1f} ms"
            )
            for network in networks:
                yield f"  ours on {network}: " + ", ".join(
                    f"{ratio(seconds[peer], seconds[network])} {peer}" for peer in peers
                )


def private_kernel(rounds: int) -> Iterator[str]:
    """What justifies the one private name of torch that the package uses."""
    for algorithm, make in (("sac", updates.sac), ("ppo", updates.ppo)):
        private = make(f"{algorithm}_transfer", SIZES[algorithm][0])
        seconds = take_turns({"public": updates.with_public_adam(private), "private": private}, rounds)
        yield f"{algorithm.upper()} update with the public fused Adam: {ratio(*seconds.values())} the time"


def kept_memory(rounds: int) -> Iterator[str]:
    """What justifies the call of glibc."""
    for algorithm, make in (("sac", updates.sac), ("ppo", updates.ppo)):
        size = SIZES[algorithm][-1]
        with ExitStack() as stack:
            ours = functools.partial(make, f"{algorithm}_transfer", size)
            contenders = {
                "default": updates.in_own_process(stack, ours),
                "kept": updates.in_own_process(stack, ours, keeps_memory=True),
            }
            seconds = take_turns(contenders, rounds)
        name = f"{algorithm.upper()} update, {size.name} size, with the default allocator"
        yield f"{name}: {ratio(*seconds.values())} the time"


def plain_way_times(rounds: int) -> Iterator[str]:
    """Whole commands, each without one optimisation."""
    for way, run in _PLAIN_WAYS:
        with tempfile.TemporaryDirectory() as folder:
            ours = functools.partial(whole_runs.seconds, run, Path(folder), f"{run.algorithm}_transfer")
            contenders: dict[str, Contender] = {way: functools.partial(ours, way), "ours": ours}
            seconds = take_turns(contenders, max(rounds // 3, 1), warm_up=False)
        name = f"{run.algorithm.upper()}, {run.scene}, {run.step_ms} ms a step, {way}"
        yield f"{name}: {ratio(*seconds.values())} the time"


def run_times(rounds: int) -> Iterator[str]:
    for run in _RUNS:
        with tempfile.TemporaryDirectory() as folder:
            seconds = take_turns(whole_runs.contenders(run, Path(folder)), max(rounds // 3, 1), warm_up=False)
        medians = ", ".join(f"{name} {statistics.median(values):.1f} s" for name, values in seconds.items())
        yield f"{run.algorithm.upper()}, {run.scene}, {run.agents} agents, {run.step_ms} ms a step"
        yield f"  {run.steps:,} steps: {medians}"
        yield "  ours: " + ", ".join(
            f"{ratio(seconds[key], seconds['ours'])} {key}" for key in ("stock", "limit")
        )


def scaling(rounds: int) -> Iterator[str]:
    """Each run has as many steps, and each agent several trajectories."""
    with tempfile.TemporaryDirectory() as folder:
        runs = {str(agents): Run("ppo", "Goal2D", agents, 256_000) for agents in (1280, 128)}
        contenders: dict[str, Contender] = {
            name: functools.partial(whole_runs.seconds, run, Path(folder), "ppo_transfer")
            for name, run in runs.items()
        }
        seconds = take_turns(contenders, max(rounds // 3, 1), warm_up=False)
    yield f"PPO with 1,280 agents against 128: {ratio(*seconds.values())} the time for each agent's step"


def _bytes_a_step(trainer_type: str, spec: BehaviorSpec, steps: int) -> float:
    """All that Python and numpy hold on to after filling the replay. Align's sample is no part of it."""
    keys = {"sample_steps": 0} if trainer_type == "sac_transfer" else {}
    section = updates.section(
        trainer_type, SIZES["sac"][0], buffer_size=steps, buffer_init_steps=updates.NEVER, **keys
    )
    trainer, rng = make_trainer(section, spec, "unused"), np.random.default_rng(0)
    tracemalloc.start()
    feed(trainer, steps, rng)
    trainer.stats_reporter.stats_dict.clear()
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    return held / trainer.update_buffer.num_experiences


def replay_sizes(rounds: int) -> Iterator[str]:
    for size in SIZES["sac"]:
        raw = 4 * (
            sum(sensor.shape[0] for sensor in size.spec.observation_specs)
            + size.spec.action_spec.continuous_size
            + 2
        )
        ours, stock = (_bytes_a_step(name, size.spec, 12_800) for name in ("sac_transfer", "sac"))
        yield (
            f"Replay, {size.name} size: {ours:.0f} bytes a step, {ours / raw:.2f}x a raw step (stock: "
            f"{stock / raw:.1f}x)"
        )
    ours, stock = (
        _bytes_a_step(name, behavior_spec([(3, 84, 84)], 2), 1280) for name in ("sac_transfer", "sac")
    )
    yield f"Replay, 3x84x84 camera: {ours:,.0f} bytes a step, {ours / stock:.2f}x stock"
    ball = SIZES["sac"][0]
    seconds = take_turns(
        {str(steps): updates.sac("sac_transfer", ball, steps) for steps in (128_000, 12_800)}, 3 * rounds
    )
    large, small = (_bytes_a_step("sac_transfer", ball.spec, steps) for steps in (128_000, 12_800))
    yield (
        f"With 10x the replay (128,000 steps): {ratio(*seconds.values())} the update time, "
        f"{large / small:.2f}x the bytes a step"
    )


PARTS: dict[str, Callable[[int], Iterator[str]]] = {
    "updates": update_times,
    "adam": private_kernel,
    "allocator": kept_memory,
    "plain-ways": plain_way_times,
    "runs": run_times,
    "scaling": scaling,
    "replay": replay_sizes,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=f"of {', '.join(PARTS)}")
    parser.add_argument("--rounds", type=int, default=9, help="whole runs get a third of them")
    args = parser.parse_args()
    if args.rounds < 1 or not set(args.parts) <= PARTS.keys():
        parser.error(f"the parts are {', '.join(PARTS)}, and --rounds is at least 1")
    torch.set_num_threads(1)
    print(
        f"{platform.platform()}, Python {sys.version.split()[0]}, torch {torch.__version__}, one thread. "
        "Median (range)."
    )
    for part in args.parts:
        for line in PARTS[part](args.rounds):
            print(line, flush=True)


if __name__ == "__main__":
    main()
