"""The checks on a run that need files but no scene.

They come before the player starts, and change no file.
"""

import os
from contextlib import suppress
from pathlib import Path

from mlagents.trainers.directory_utils import setup_init_path
from mlagents.trainers.exception import UnityTrainerException
from mlagents.trainers.settings import RunOptions, TrainerSettings

from mlagents_transfer.checkpoint.fit import comparable, layout_problems, refuse_to_resume, refuse_unfit
from mlagents_transfer.checkpoint.reading import CHECKPOINT_NAME, Checkpoint
from mlagents_transfer.checkpoint.status import read_status
from mlagents_transfer.config.layout import Layout, Part
from mlagents_transfer.config.plan import layout_of, source_of
from mlagents_transfer.config.run_options import DEFAULTS, our_behaviors
from mlagents_transfer.errors import UserError
from mlagents_transfer.host.replacing import is_being_replaced
from mlagents_transfer.host.resuming import check_changed_keys
from mlagents_transfer.methods.choice import asks_for_transfer, requested, requested_plan
from mlagents_transfer.novelty.pool import files_in_pool, open_member
from mlagents_transfer.project.setups import check_places
from mlagents_transfer.sources.opening import newest_source, open_run
from mlagents_transfer.sources.paths import as_path, behaviors_in, find_checkpoint, locate_run
from mlagents_transfer.trainers.recordings import files_of

# Behaviour folders that earlier runs of a chain will have written, with the layout of each.
PlannedLayouts = dict[Path, Layout]


def check_run(options: RunOptions, planned: PlannedLayouts) -> list[str]:
    """Also points each named behaviour's source at its file. Returns notices for the log."""
    saving = options.checkpoint_settings
    run = Path(saving.write_path)
    if run.is_dir() and not (saving.resume or saving.force):
        raise UserError(
            f"{run} holds an earlier run. Choose another run id, continue it with --resume, or replace it "
            "with --force."
        )
    for name, settings in our_behaviors(options).items():
        files_of(name, settings)
        _check_opponents(name, options)
        requested(settings, name)
        check_places(settings.hyperparameters)
    if saving.resume:
        return _check_resume(options, run)
    _apply_initialize_from(options)
    notices = [_check_source(name, options, run, planned) for name in our_behaviors(options)]
    for name, settings in our_behaviors(options).items():
        if settings.hyperparameters.novelty:
            _check_pool(name, options, run, planned)
    return [notice for notice in notices if notice]


def _check_opponents(name: str, options: RunOptions) -> None:
    settings, saving = our_behaviors(options)[name], options.checkpoint_settings
    if settings.hyperparameters.opponents and not settings.self_play:
        raise UserError(f"{name} has opponents, which only self_play reads. Add that, or remove them.")
    for entry in settings.hyperparameters.opponents or ():
        path = locate_run(entry, saving.results_dir)
        if path.resolve().is_relative_to(Path(saving.write_path).resolve()):
            raise UserError(f"{name} would overwrite its opponent {entry}. Choose another run id.")
        if name != DEFAULTS or len(behaviors_in(path)) < 2:  # else the scene will tell which is needed
            open_run(path, name)


def _check_pool(name: str, options: RunOptions, run: Path, planned: PlannedLayouts) -> None:
    ours = our_behaviors(options)
    for entry, path in files_in_pool(ours[name], ours, options.checkpoint_settings.results_dir).items():
        if path.resolve().is_relative_to(run.resolve()):
            raise UserError(f"{name} would overwrite {entry}, which is in its pool. Choose another run id.")
        is_open = name == DEFAULTS and len(behaviors_in(path)) > 1  # the scene will tell which is needed
        if not is_open and _planned_layout(path.resolve(), name, planned) is None:
            open_member(path, name)


def source_of_run(options: RunOptions) -> str:
    """What --initialize-from names, or named when a resumed run began. Call it before `check_run`."""
    saving = options.checkpoint_settings
    if saving.initialize_from is not None:
        return str(locate_run(saving.initialize_from, saving.results_dir).absolute())
    for path in Path(saving.write_path).glob(f"*/{CHECKPOINT_NAME}") if saving.resume else ():
        with suppress(UserError):
            return _newest(path.parent).history.run_source
    return ""


def _newest(folder: Path) -> Checkpoint:
    checkpoint = newest_source(folder)[0].checkpoint
    assert checkpoint is not None
    return checkpoint


def _check_resume(options: RunOptions, run: Path) -> list[str]:
    """Also gives its source to each behaviour that had not appeared before the stop."""
    if not run.is_dir():
        raise UserError(
            f"There is no run at {run.absolute()} to resume. Check --run-id, or leave out --resume."
        )
    saved, ours = sorted({file.parent for file in run.glob("*/*.pt")}), our_behaviors(options)
    if not saved or is_being_replaced(run):
        raise UserError(f"{run} has no checkpoint to resume from. Start anew with --force.")
    read_status(options)
    saving, source, notices = options.checkpoint_settings, source_of_run(options), []
    for folder in saved:
        if settings := ours.get(folder.name if folder.name in options.behaviors else DEFAULTS):
            named = source_of(settings)  # stock itself says that it ignores --initialize-from
            checkpoint, layout = _newest(folder), layout_of(settings)
            then = comparable(checkpoint.manifest, layout).layout
            refuse_to_resume(
                checkpoint.path, folder.name, layout_problems(then, layout, [Part.ENCODER, Part.POLICY])
            )
            notices += check_changed_keys(checkpoint, settings, (named and as_path(named)) or None)
    saving.initialize_from = None
    for name in sorted(ours.keys() - {folder.name for folder in saved}):
        if source and Path(source).exists():
            _start_from(ours[name], name, Path(source))
        elif source and name != DEFAULTS:
            notices.append(f"{name} had not started before the stop, and its source, {source}, is gone.")
        if name != DEFAULTS and (notice := _check_source(name, options, run, {})):
            notices.append(notice)
    return notices


def _apply_initialize_from(options: RunOptions) -> None:
    """Stock would insist on a checkpoint under each behaviour's own name, so it gets only its own."""
    saving, ours = options.checkpoint_settings, our_behaviors(options)
    if saving.initialize_from is None:
        return
    source = locate_run(saving.initialize_from, saving.results_dir)
    saving.initialize_from = None
    try:
        setup_init_path(
            {name: item for name, item in options.behaviors.items() if name not in ours}, str(source)
        )
    except UnityTrainerException as error:
        raise UserError(str(error)) from None
    for name, settings in ours.items():
        _start_from(settings, name, source)


def _start_from(settings: TrainerSettings, name: str, source: Path) -> None:
    if not settings.init_path:
        settings.init_path = str(source)
    elif not os.path.dirname(settings.init_path):  # as in stock, it chooses among that run's checkpoints
        latest = find_checkpoint(source, name)
        folder = latest.with_suffix("") if latest.with_suffix("").is_dir() else latest.parent
        settings.init_path = str(folder / settings.init_path)


def _check_source(name: str, options: RunOptions, run: Path, planned: PlannedLayouts) -> str | None:
    settings = our_behaviors(options)[name]
    plan, keys = requested_plan(settings, name), settings.hyperparameters
    methods, named = requested(settings, name), source_of(settings)
    if named is None:
        if asks_for_transfer(settings) and (plan.loaded or not plan.regularizes):
            raise UserError(
                f"{name} has use_transfer but no source. Set transfer_path, pass --initialize-from RUN, "
                "or start the source's config, whose transfer block launches this one."
            )
        return None
    source = as_path(named)
    if source.resolve().is_relative_to(run.resolve()):
        raise UserError(f"{name} would overwrite its own source, {named}. Choose another run id.")
    if (layout := _planned_layout(source.resolve(), name, planned)) is not None:
        refuse_unfit(named, name, layout_problems(layout, plan.layout, plan.loaded))
        return None
    offered = behaviors_in(source)
    if name == DEFAULTS and len(offered) > 1:  # the scene will tell which are needed
        return None
    # A run's only behaviour serves under another name, unless the config has a better claim to it.
    taken = len(offered) > 1 or any(other in options.behaviors for other in offered)
    if name != DEFAULTS and name not in offered and taken and not plan.regularizes:
        settings.init_path, keys.transfer_path, keys.use_transfer = None, None, None
        return f"{name} starts fresh: the source {source} has only {', '.join(offered)}."
    opened = open_run(source, name)
    path = opened.path
    if len(methods) == 1:
        methods[0].check_source(opened, plan, name)
    if name != DEFAULTS and settings.init_path:
        settings.init_path = str(path)
    elif name != DEFAULTS:
        keys.transfer_path = str(path)
    return None


def _planned_layout(source: Path, name: str, planned: PlannedLayouts) -> Layout | None:
    in_run = [folder for folder in planned if folder.parent == source]
    candidates = [source, source.parent, source / name, *in_run * (len(in_run) == 1)]
    return next((planned[folder] for folder in candidates if folder in planned), None)
