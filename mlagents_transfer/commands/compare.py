"""`mlagents-transfer compare`: train several arms and seeds, and say whether transfer helped."""

import argparse
import json
from pathlib import Path
from typing import Any

from mlagents_transfer.commands.report import add_report_arguments, show, user_path
from mlagents_transfer.config.yaml_file import parse_yaml
from mlagents_transfer.errors import UserError
from mlagents_transfer.experiments.running.arms import BUILT_IN, Arm
from mlagents_transfer.experiments.running.compare import compare
from mlagents_transfer.experiments.running.workload import Experiment
from mlagents_transfer.sources.paths import locate_run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("config", type=user_path, metavar="TARGET.yaml", help="the config of the target scene")
    add("--source", type=user_path, metavar="RUN", help="the run to transfer from (default: transfer_path)")
    add("--env", metavar="PATH", help="a Unity build, or mlagents-transfer-player")
    add("--seeds", type=int, default=5, metavar="N", help="runs for each arm (default: 5)")
    add("--first-seed", type=int, default=1, metavar="N", help="seeds count up from this one (default: 1)")
    add(
        "--arm",
        nargs="+",
        action="append",
        default=[],
        metavar=("NAME", "KEY=VALUE"),
        help=f"add or change an arm. Built in: {', '.join(BUILT_IN)}. KEY is base, config or a setting",
    )
    add(
        "--only", nargs="+", metavar="NAME", help="the arms to train (default: transfer, scratch, each --arm)"
    )
    add("--set", nargs="+", action="extend", default=[], metavar="KEY=VALUE", help="settings for every arm")
    add_report_arguments(parser)
    add("--num-envs", type=int, metavar="N", help="players for each run")
    add("--no-graphics", action="store_true", help="start the build without rendering")
    add("--jobs", type=int, metavar="N", help="runs at a time (default: half the cores, or all Dask threads)")
    add("--scheduler", metavar="ADDRESS", help="train on the Dask cluster at this address")
    add("--replace", action="store_true", help="train again where the config, source or build has changed")
    add("--env-args", nargs=argparse.REMAINDER, help="everything after this goes to the build")


def run(args: argparse.Namespace) -> int:
    experiment = Experiment(
        config=args.config,
        env=args.env,
        env_args=args.env_args,
        source=args.source and locate_run(str(args.source), args.results_dir),
        arms=_arms(args.arm, args.only),
        seeds=range(args.first_seed, args.first_seed + args.seeds),
        overrides=_overrides(args),
        behavior=args.behavior,
        baseline=args.baseline,
        threshold=args.threshold,
    )
    summary = compare(experiment, args.out, jobs=args.jobs, scheduler=args.scheduler, replace=args.replace)
    print()
    show(summary, args.out)
    return 1 if summary.failed else 0


def _arms(definitions: list[list[str]], only: list[str] | None) -> list[Arm]:
    defined = [_arm(*words) for words in definitions]
    given = [arm.name for arm in defined]
    names = only or list(dict.fromkeys(["transfer", "scratch", *given]))
    if unused := [name for name in given if name not in names]:
        raise UserError(f"--only leaves out the arm {unused[0]}. Add it there, or remove its --arm.")
    # A name that is defined twice stays twice, for the plan to refuse.
    return [arm for name in names for arm in [arm for arm in defined if arm.name == name] or [Arm(name)]]


def _arm(name: str, *words: str) -> Arm:
    settings = _pairs(words, f"--arm {name}")
    base, config = settings.pop("base", None), settings.pop("config", None)
    return Arm(name, _values(settings), base, Path(config).expanduser() if config else None)


def _overrides(args: argparse.Namespace) -> dict[str, Any]:
    overrides = _values(_pairs(args.set, "--set"))
    if args.num_envs is not None:
        if args.num_envs < 1:
            raise UserError(f"--num-envs must be at least 1, not {args.num_envs}.")
        overrides["env_settings.num_envs"] = args.num_envs
    if args.no_graphics:
        overrides["engine_settings.no_graphics"] = True
    return overrides


def _pairs(words: tuple[str, ...], option: str) -> dict[str, str]:
    pairs = {}
    for word in words:
        key, _, value = word.partition("=")
        if not key or not value:
            raise UserError(f"{option} takes KEY=VALUE, not {word}. Each arm needs an --arm of its own.")
        pairs[key] = value
    return pairs


def _values(pairs: dict[str, str]) -> dict[str, Any]:
    """Each value is read as it would be in a config, where the key decides whether 1.10 is a name."""
    values = {}
    for key, text in pairs.items():
        name = key.rpartition(".")[2]
        values[key] = parse_yaml(f"{json.dumps(name)}: {text}", f"{key}={text}")[name]
    return values
