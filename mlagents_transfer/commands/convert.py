"""`mlagents-transfer convert`: make a stock run a source that a target can align to."""

import argparse
import io
from pathlib import Path

from mlagents.torch_utils import torch
from mlagents.trainers.settings import ConstantSettings
from mlagents_envs.base_env import BaseEnv, BehaviorSpec

from mlagents_transfer.checkpoint.atomic import write_whole
from mlagents_transfer.checkpoint.reading import CHECKPOINT_NAME
from mlagents_transfer.checkpoint.sample import MIN_STEPS, SAMPLE_KEY
from mlagents_transfer.commands.play import play, wait_for
from mlagents_transfer.commands.scene import (
    add_scene_arguments,
    check_seed,
    open_scene,
    read_parameter,
    teams_by_behavior,
)
from mlagents_transfer.config.settings import SAMPLE_STEPS
from mlagents_transfer.errors import UserError, as_typed
from mlagents_transfer.experiments.reporting.wording import printable
from mlagents_transfer.host import launch
from mlagents_transfer.methods.align.gathering import Gatherer
from mlagents_transfer.scene.names import listed
from mlagents_transfer.scene.spec import actions_of, sensors_of
from mlagents_transfer.sources.events import event_files
from mlagents_transfer.sources.opening import open_run
from mlagents_transfer.sources.paths import behaviors_in, locate_run
from mlagents_transfer.sources.source import Source


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="RUN", help="the old run: its id, its folder or a checkpoint")
    add("--run-id", metavar="ID", help="of the converted run; default the old one's with _converted")
    add("--results-dir", type=Path, default=Path("results"), metavar="FOLDER", help="default results")
    add("--steps", type=int, default=SAMPLE_STEPS, metavar="N", help=f"to play; default {SAMPLE_STEPS}")
    add_scene_arguments(parser)


def run(args: argparse.Namespace) -> int:
    check_seed(args.seed)
    if args.steps < MIN_STEPS:
        raise UserError(f"--steps must be at least {MIN_STEPS}, not {args.steps}.")
    parameters = {key: ConstantSettings(value=value) for key, value in map(read_parameter, args.parameter)}
    old = locate_run(args.source, args.results_dir)
    sources = {name: _open(old, name) for name in behaviors_in(old) or [""]}
    wanted = {source.folder.name for source in sources.values()}
    old_run = next(iter(sources.values())).folder.parent
    new_run = args.results_dir / (args.run_id or f"{old_run.name}_converted")
    if new_run.exists():
        raise UserError(f"{new_run} exists already. Choose another name with --run-id.")
    with open_scene(
        launch.resolve_env(args.env), args.env_args, args.seed, parameters, args.no_graphics
    ) as scene:
        wait_for(scene, wanted if len(wanted) > 1 else ())
        sources = _in_scene(sources, scene)
        gatherers = {name: Gatherer(source, args.steps, args.seed) for name, source in sources.items()}
        _play(scene, gatherers)
    for name, source in sources.items():
        _write(new_run / name, source, gatherers[name])
    if missing := sorted(wanted - set(sources)) * (len(wanted) > 1):
        print(printable(f"Left out, since the scene did not show them: {', '.join(missing)}."))
    print(printable(f"Converted {', '.join(sources)}. Now train with --initialize-from {as_typed(new_run)}"))
    return 0


def _open(run: Path, behavior: str) -> Source:
    source = open_run(run, behavior)
    if source.checkpoint is None:
        raise UserError(f"{source.path} is an export, and convert needs the run's .pt checkpoint.")
    return source


def _in_scene(sources: dict[str, Source], scene: BaseEnv) -> dict[str, Source]:
    """Those that the scene has, by their names there. An only behaviour serves under any name."""
    teams = teams_by_behavior(scene)
    if len(sources) == len(teams) == 1:
        sources = dict(zip(teams, sources.values(), strict=True))
    else:
        sources = {source.folder.name: source for source in sources.values() if source.folder.name in teams}
    if not sources:
        raise UserError(f"The run has none of the scene's behaviours: {', '.join(teams)}.")
    return {name: _named(source, scene.behavior_specs[teams[name][0]]) for name, source in sources.items()}


def _named(source: Source, spec: BehaviorSpec) -> Source:
    """With the scene's names for its sensors."""
    sensors, actions = sensors_of(spec), actions_of(spec)
    source = source.completed_by([sensors], actions)
    shapes = [sensor.shape for sensor in sensors]
    if (shapes, actions) != ([sensor.shape for sensor in source.sensors], source.actions):
        raise UserError(
            f"{source.path} was trained with [{listed(source.sensors)}] and {source.actions}, but this scene "
            f"has [{listed(sensors)}] and {actions}. Open the scene as it was before your change."
        )
    if problem := source.why_no_world_model():
        raise UserError(f"No agent could learn from {source.path}: {problem}. Use teacher_sensors instead.")
    return source.with_sensors(sensors)


def _play(scene: BaseEnv, gatherers: dict[str, Gatherer]) -> None:
    tenths = -1
    for _ in play(scene, {name: gatherer.play for name, gatherer in gatherers.items()}):
        if (progress := min(gatherer.progress for gatherer in gatherers.values())) >= 1:
            return
        if int(10 * progress) > tenths:
            tenths = int(10 * progress)
            print(f"Playing, at first badly on purpose: {10 * tenths}%", flush=True)


def _write(folder: Path, source: Source, gatherer: Gatherer) -> None:
    for events in event_files(source.folder):  # they hold its return
        write_whole(folder / events.name, events.read_bytes())
    file = io.BytesIO()
    torch.save(source.state_dict() | {SAMPLE_KEY: gatherer.sample.state_dict()}, file)
    write_whole(folder / CHECKPOINT_NAME, file.getvalue())
