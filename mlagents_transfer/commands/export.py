"""`mlagents-transfer export`: a run that stock ML-Agents can resume, or initialise from."""

import argparse
import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

import attr
import yaml
from mlagents.trainers.settings import RunOptions

from mlagents_transfer.checkpoint.reading import Checkpoint
from mlagents_transfer.checkpoint.status import STATUS_NAME, read_status
from mlagents_transfer.config.run_options import parse_options
from mlagents_transfer.config.settings import STOCK_TRAINER
from mlagents_transfer.config.yaml_file import read_config
from mlagents_transfer.errors import UserError, as_typed
from mlagents_transfer.experiments.reporting.wording import printable
from mlagents_transfer.sources.events import event_files
from mlagents_transfer.sources.opening import newest_source
from mlagents_transfer.sources.ours import OurRun
from mlagents_transfer.sources.paths import behaviors_in, find_checkpoint, locate_run
from mlagents_transfer.trainers.to_stock import stock_settings, stock_trainer

_CONFIG_NAME = "configuration.yaml"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="RUN", help="a run of ours: its id or its folder")
    add("--stock", action="store_true", required=True, help="write it as stock ML-Agents would have")
    add("--run-id", metavar="ID", help="of the new run; default the old one's with _stock")
    add("--results-dir", type=Path, default=Path("results"), metavar="FOLDER", help="default results")


def run(args: argparse.Namespace) -> int:
    old = locate_run(args.source, args.results_dir)
    if not (behaviors := behaviors_in(old)):
        find_checkpoint(old, "")
        raise UserError(f"export takes a whole run, and {old} is only a part of one.")
    new = args.results_dir / (args.run_id or f"{old.absolute().name}_stock")
    if new.exists():
        raise UserError(f"{new} exists already. Choose another name with --run-id.")
    if not (old / _CONFIG_NAME).is_file():
        raise UserError(f"{old} has no {_CONFIG_NAME}, as after a kill. Resume it, and stop it with Ctrl-C.")
    options = parse_options(read_config(old / _CONFIG_NAME))
    sources = {name: newest_source(old / name)[0] for name in behaviors}
    ours = {name: source.checkpoint for name, source in sources.items() if isinstance(source, OurRun)}
    if not ours:
        raise UserError(f"{old} is a stock run already.")
    new.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=new.parent) as folder:
        partial = Path(folder, new.name)
        for name in behaviors:
            _write_behavior(old / name, partial / name, ours.get(name), options)
        _write_records(old, partial, new, options)
        partial.rename(new)
    command = f"mlagents-learn {as_typed(new / _CONFIG_NAME)} --resume"
    print(printable(f"Wrote {new}. To go on in stock ML-Agents: {command}"))
    for name in ours:
        if entropy := getattr(options.behaviors[name].hyperparameters, "init_entcoef", None):
            print(printable(f"In a config of your own, give {name} init_entcoef: {entropy:.3g}."))
    return 0


def _write_behavior(old: Path, new: Path, checkpoint: Checkpoint | None, options: RunOptions) -> None:
    """It also puts stock's settings into the `options`."""
    new.mkdir(parents=True)
    for file in event_files(old):
        shutil.copy2(file, new)
    if checkpoint is None:
        shutil.copytree(old, new, dirs_exist_ok=True)
        return
    settings = options.behaviors.get(old.name, options.default_settings)
    if settings is None or settings.trainer_type not in STOCK_TRAINER:
        raise UserError(f"{old.parent / _CONFIG_NAME} does not have {old.name} as one of our trainers.")
    settings = options.behaviors[old.name] = stock_settings(checkpoint, settings)
    saver = stock_trainer(checkpoint, settings, new).model_saver
    saver.copy_final_model(saver.save_checkpoint(old.name, checkpoint.step)[0])


def _write_records(old: Path, partial: Path, new: Path, options: RunOptions) -> None:
    """The status keeps lessons and ELO. Its lists of files would let stock delete the old run's."""
    saving = options.checkpoint_settings
    saving.results_dir, saving.run_id = str(old.parent), old.name
    status: dict[str, Any] = {
        name: entry
        if name == "metadata"
        else {key: entry[key] for key in entry.keys() & {"lesson_num", "elo"}}
        for name, entry in read_status(options).items()
    }
    (partial / "run_logs").mkdir()
    if status:
        (partial / "run_logs" / STATUS_NAME).write_text(json.dumps(status, indent=4))
    options.checkpoint_settings = attr.evolve(
        saving, results_dir=str(new.parent), run_id=new.name, initialize_from=None, force=False, resume=False
    )
    options.default_settings = None
    config = options.as_dict()
    config["behaviors"] = {
        name: section
        for name, section in config["behaviors"].items()
        if section["trainer_type"] not in STOCK_TRAINER
    }
    (partial / _CONFIG_NAME).write_text(yaml.safe_dump(config, sort_keys=False))
