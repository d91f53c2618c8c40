"""How often is each statement about returns false? python -m benchmarks.calibration [PATTERN ...]

Each truth lies just on the wrong side of a statement's bound, where it is likeliest to be said falsely. Each
run shifts and scales all of its rewards at random.
"""

import argparse
import fnmatch
import itertools
import random
import statistics
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from typing import Any

from benchmarks.simulated import LENGTH_OF_EPISODE, Guesses, Run, Scene, noisy, skewed, source_level, wins
from mlagents_transfer.returns.ledger import MAX_WAIT
from mlagents_transfer.supervision.arrival import FAILURES, Verdict
from mlagents_transfer.supervision.commands import BEST, Phase, RestoreActor, Rules, Stop, Traits

_USUAL = Scene(noisy(0.5))
SCENES = {
    "spread 0": Scene(noisy(0)),
    "spread 50%": _USUAL,
    "spread 150%": Scene(noisy(1.5)),
    "skewed": Scene(skewed),
    "rare rewards": wins(0.01, 0.15, 250, 250),
    "short wins": wins(0.1, 0.8, 5, 300),
    "short failures": wins(0.0, 0.95, 1000, 20),
    "short source": replace(_USUAL, source_episodes=200),
    "rising source": replace(_USUAL, source_rises=True),
    "some endless": replace(_USUAL, endless=1 / 8),
    "all endless": replace(_USUAL, endless=1),
    "curriculum": replace(_USUAL, has_curriculum=True),
}
AGENTS = (1, 8, 512)
GRAFT, STUDENT = Traits(uses_mapping=True, acts_as_source=True), Traits(uses_mapping=True)
_STEPS = 1_000_000
_SHORT_RUNS_FOR_A_LONG = 4
Outcome = dict[str, Any]


def game(skill: float, rng: random.Random) -> tuple[float, int]:
    """Random actions win one in eight against the source."""
    return 1 if rng.random() < 0.125 + 0.375 * skill else -1, 20


def _max_steps(scene: Scene, agents: int) -> int:
    """Many agents need more steps for any episode to end."""
    return max(_STEPS, agents * (MAX_WAIT if scene.endless else 12 * LENGTH_OF_EPISODE))


def _until_verdict(run: Run) -> Verdict | None:
    for _ in run.commands():
        if run.supervisor.phase is Phase.TRAINING:
            break
    return run.supervisor.check.verdict if run.supervisor.check else None


def transfer(scene: Scene, agents: int, rng: random.Random, skill: float) -> Outcome:
    run = Run(
        scene, agents, Rules(_max_steps(scene, agents)), rng, lambda step: skill, source_level(scene, rng)
    )
    run.supervisor.check_transfer(GRAFT)
    return {"verdict": _until_verdict(run), "episodes": run.episodes}


def search(scene: Scene, agents: int, rng: random.Random) -> Outcome:
    """Of 24 guesses one is right, and its neighbours have three quarters of the skill."""
    right = rng.randrange(3, 24)
    skills = [0.75 ** abs(guess - right) for guess in range(24)]
    rules, level = Rules(_max_steps(scene, agents)), source_level(scene, rng)
    run = Run(scene, agents, rules, rng, lambda step: skills[0], level, dict(enumerate(skills)))
    run.supervisor.check_transfer(GRAFT).begin_search(Guesses(skills))
    return {"verdict": _until_verdict(run), "is_right": run.skill(0) == 1}


def training(scene: Scene, agents: int, rng: random.Random, gain: float = 0.0) -> Outcome:
    """Its stop_return lies a twentieth of the skill above all that it ever earns."""
    steps = _max_steps(scene, agents)
    goal = scene.true_figure(1 + gain + 0.05) - scene.has_curriculum * scene.scale
    run = Run(
        scene,
        agents,
        Rules(steps, stop_return=goal, may_hold=True),
        rng,
        lambda step: 1 + gain * step / steps,
    )
    kinds = {type(command) for command in run.commands()}
    ending, truth = run.supervisor.ending(None), scene.true_figure(1) - scene.has_curriculum * scene.scale
    skill = scene.true_figure(1) - scene.true_figure(0)
    return {
        "rolled back": RestoreActor in kinds,
        "stopped": Stop in kinds,
        "best named": ending.best_and_last is not None,
        "bias": ending.best and (ending.best.returns.mean - truth) / skill,
    }


def student_against_source(agents: int, rng: random.Random, skill: float) -> Outcome:
    rules = Rules(_STEPS, is_contest=True)
    run = Run(Scene(game), agents, rules, rng, lambda step: skill, others={0: 1.0})
    run.supervisor.check_transfer(STUDENT).is_mapping_tried = True
    return {"verdict": _until_verdict(run), "episodes": run.episodes}


def self_play(agents: int, rng: random.Random) -> Outcome:
    run = Run(Scene(game), agents, Rules(60_000, is_contest=True), rng, lambda step: 1.0, others={BEST: 1.0})
    list(run.commands())
    return {"best named": run.supervisor.ending(None).best_and_last is not None}


def rescaled(scene: Scene, rng: random.Random) -> Scene:
    """An endless agent earns the shift again and again, so that its scene would be another."""
    scale = 10 ** rng.uniform(-3, 3)
    return replace(scene, scale=scale, shift=0 if 0 < scene.endless < 1 else scale * rng.uniform(-20, 20))


def _share(outcomes: list[Outcome], *verdicts: Verdict) -> float:
    return statistics.fmean(outcome["verdict"] in verdicts for outcome in outcomes)


def _verdicts(judged: Callable[[float], list[Outcome]]) -> dict[str, float]:
    whole = judged(1.0)
    return {
        "false: arrived": _share(judged(0.79), Verdict.ARRIVED, Verdict.ABOVE),
        "false: most": _share(judged(0.49), Verdict.ARRIVED, Verdict.MOST, Verdict.MOST_ONLY),
        "false: did not arrive": _share(judged(0.71), Verdict.LOST, Verdict.FAR_BELOW),
        "false: below": _share(whole, *FAILURES, Verdict.MOST_ONLY),
        "arrival is told": _share(whole, Verdict.ARRIVED),
        "episodes for it": statistics.median(outcome["episodes"] for outcome in whole),
        "loss is told": _share(judged(0.3), *FAILURES),
    }


def cell(name: str, agents: int, runs: int, seed: int = 0) -> dict[str, float]:
    long_runs = runs // _SHORT_RUNS_FOR_A_LONG
    rng = random.Random(f"{name} {agents} {seed}")

    def repeat(simulate: Callable[..., Outcome], count: int, *more: float) -> list[Outcome]:
        return [simulate(rescaled(SCENES[name], rng), agents, rng, *more) for _ in range(count)]

    if name == "self-play":
        figures = _verdicts(lambda skill: [student_against_source(agents, rng, skill) for _ in range(runs)])
        return figures | {
            "false: best": statistics.fmean(self_play(agents, rng)["best named"] for _ in range(long_runs))
        }
    steady, searches = repeat(training, long_runs), repeat(search, long_runs)
    biases = [outcome["bias"] for outcome in steady if outcome["bias"] is not None]
    wrong = [outcome for outcome in searches if not outcome["is_right"]]
    return _verdicts(lambda skill: repeat(transfer, runs, skill)) | {
        "false: mapping": sum(outcome["verdict"] is Verdict.ARRIVED for outcome in wrong) / long_runs,
        "false: got worse": statistics.fmean(outcome["rolled back"] for outcome in steady),
        "false: stop": statistics.fmean(outcome["stopped"] for outcome in steady),
        "false: best": statistics.fmean(outcome["best named"] for outcome in steady),
        "best's bias": statistics.fmean(biases or [float("nan")]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], metavar="PATTERN", help="such as 'rare*/8'")
    parser.add_argument("--runs", type=int, default=400, help="for each truth in each cell")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    cells = [
        (name, agents)
        for name, agents in itertools.product([*SCENES, "self-play"], AGENTS)
        if any(fnmatch.fnmatch(f"{name}/{agents}", pattern) for pattern in args.patterns)
    ]
    with ProcessPoolExecutor(args.jobs) as pool:
        jobs = [pool.submit(cell, name, agents, args.runs, args.seed) for name, agents in cells]
        for (name, agents), job in zip(cells, jobs, strict=True):
            figures = (
                f"{key} {value:.0f}" if "episodes" in key else f"{key} {value:.1%}"
                for key, value in job.result().items()
            )
            print(f"{name}/{agents}: {', '.join(figures)}", flush=True)


if __name__ == "__main__":
    main()
