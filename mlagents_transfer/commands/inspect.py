"""`mlagents-transfer inspect`: what a run saw, did and learned."""

import argparse
from pathlib import Path

from mlagents_transfer.config.settings import LatentSettings
from mlagents_transfer.experiments.reporting.wording import printable
from mlagents_transfer.project.project import Wanted
from mlagents_transfer.project.setups import read_setups
from mlagents_transfer.returns.ledger import RATE_STEPS
from mlagents_transfer.returns.level import Level
from mlagents_transfer.scene.setup import SCRIPTED, SensorSetup
from mlagents_transfer.sources.opening import open_source
from mlagents_transfer.sources.paths import behaviors_in, find_checkpoint, locate_run
from mlagents_transfer.sources.source import Source
from mlagents_transfer.supervision.arrival import Verdict
from mlagents_transfer.supervision.messages import figure, final_figure, verdict_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "run", metavar="RUN", help="a run's id or folder, a behaviour folder, a .pt or an .onnx file"
    )
    parser.add_argument(
        "--results-dir", default="results", metavar="FOLDER", help="where run ids are looked up"
    )


def run(args: argparse.Namespace) -> int:
    folder = locate_run(args.run, args.results_dir)
    for name in behaviors_in(folder) or [""]:
        print("\n".join(map(printable, _describe(find_checkpoint(folder, name)))))
    return 0


def _describe(path: Path) -> list[str]:
    source = open_source(path)
    lines = ["  Sensors:", *_sensors(source), f"  Actions: {source.actions}"]
    final = f"  Final reward: {_final_reward(source.level())}"
    if source.checkpoint is None:
        return [f"{path}: {source.describe()}", *lines, final]
    _, manifest, history, step, states = source.checkpoint
    if history.method is not None:
        lines += [f"  Source: {history.source} ({history.method})", *(f"    {x}" for x in history.changes)]
    if check := states.get("supervision", {}).get("supervisor", {}).get("check"):
        lines.append(f"  Verdict: {verdict_text(check['verdict'] and Verdict(check['verdict']))}")
    lines += [
        f"  Parts, on a latent of {manifest.layout.latent_size}:",
        *(f"    {row}" for row in history.table()),
    ]
    return [f"{manifest.behavior}: {source.describe()}, step {step:,}, {path}", *lines, final]


def _sensors(source: Source) -> list[str]:
    if not source.sensors:
        return ["    not known, since no export of this checkpoint lies beside it"]
    setup, origin = source.checkpoint and source.checkpoint.history.setup, ""
    if setup is None:
        wanted, keys = Wanted(source.behavior, source.sensors, source.actions), LatentSettings()
        versions = read_setups(
            keys, wanted._replace(sensors=None), wanted, time=source.training_time()
        ).before
        setup, origin = versions[0] if versions else (None, "")
    lines = []
    for index, sensor in enumerate(source.sensors):
        known = setup.sensors[index] if setup else SensorSetup(SCRIPTED, "")
        lines.append(f"    obs_{index}  {known.as_spec() or sensor}  {known.describe()}".rstrip())
    return lines + [f"    (as the Unity project has them in {origin})"] * bool(origin)


def _final_reward(level: Level | None) -> str:
    if level is None:
        return "none recorded that measures its skill"
    unit = f" in {RATE_STEPS:,} steps" if level.is_rate else ""
    return f"{final_figure(level)}{unit}; episodes vary by {figure(level.spread)}"
