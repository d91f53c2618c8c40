"""The checks on a run that need files but no scene. They come before the player starts."""

from pathlib import Path

from mlagents.trainers.settings import RunOptions, TrainerSettings

from mlagents_transfer.config.layout import Layout
from mlagents_transfer.config.plan import make_plan
from mlagents_transfer.config.run_options import our_behaviors
from mlagents_transfer.errors import UserError
from mlagents_transfer.transfer.checkpoint import read_checkpoint
from mlagents_transfer.transfer.source import as_path, find_checkpoint, layout_problems, refuse_unfit

# Behaviour folders that earlier runs of a chain will have written, with the layout of each.
Promised = dict[Path, Layout]


def check_run(options: RunOptions, promised: Promised) -> None:
    """Also points each `init_path` at its file, since stock would look only under the same behaviour name."""
    saving = options.checkpoint_settings
    run = Path(saving.write_path)
    if run.is_dir() and not (saving.resume or saving.force):
        raise UserError(
            f"{run} holds an earlier run. Choose another run id, continue it with --resume, or replace it with --force."
        )
    if saving.resume and not run.is_dir():
        raise UserError(
            f"There is no run at {run.absolute()} to resume. Check --run-id, or leave out --resume."
        )
    for name, settings in our_behaviors(options).items():
        _check_demonstrations(name, settings)
        if not saving.resume:
            _apply_initialize_from(name, settings, saving.maybe_init_path)
            _check_source(name, settings, run, promised)


def _check_demonstrations(name: str, settings: TrainerSettings) -> None:
    for section in [settings.behavioral_cloning, *settings.reward_signals.values()]:
        path = getattr(section, "demo_path", None)
        if path is not None and not Path(path).exists():
            raise UserError(f"{name}: there is nothing at the demo_path {Path(path).absolute()}.")


def _apply_initialize_from(name: str, settings: TrainerSettings, run: str | None) -> None:
    if run is None or (settings.init_path and Path(settings.init_path).parent.parts):
        return
    checkpoint = find_checkpoint(run, name)
    # As in stock, a bare file name chooses among that run's checkpoints.
    settings.init_path = str(checkpoint.with_name(settings.init_path or checkpoint.name))


def _check_source(name: str, settings: TrainerSettings, run: Path, promised: Promised) -> None:
    plan = make_plan(settings, name)
    if plan.source is None:
        if plan.loaded:
            raise UserError(
                f"{name} has use_transfer but no source. Set transfer_path, pass --initialize-from RUN, "
                "or start the source's config, whose transfer block launches this one."
            )
        return
    source = as_path(plan.source).resolve()
    if source.is_relative_to(run.resolve()):
        raise UserError(f"{name} would overwrite its own source, {plan.source}. Choose another run id.")
    layout = _promised_layout(source, name, promised)
    if layout is None:
        layout = read_checkpoint(find_checkpoint(plan.source, name)).manifest.layout
    refuse_unfit(plan.source, name, layout_problems(layout, plan.layout, plan.loaded))


def _promised_layout(source: Path, name: str, promised: Promised) -> Layout | None:
    in_run = [folder for folder in promised if folder.parent == source]
    candidates = [source, source.parent, source / name, *in_run * (len(in_run) == 1)]
    return next((promised[folder] for folder in candidates if folder in promised), None)
