"""What a comparison will train, checked in full before any of it starts."""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mlagents.trainers.settings import RunOptions, TrainerSettings

from mlagents_transfer.config.plan import Plan
from mlagents_transfer.config.run_options import parse_config
from mlagents_transfer.config.settings import STOCK_TRAINER
from mlagents_transfer.config.unknown_keys import ignored_keys
from mlagents_transfer.errors import UserError, quoted
from mlagents_transfer.experiments.reporting.runs import SourceLevel
from mlagents_transfer.experiments.reporting.summary import check_choices
from mlagents_transfer.experiments.reporting.wording import printable
from mlagents_transfer.experiments.running.arms import (
    AS_WRITTEN,
    EQUAL_UPDATES,
    SOURCE,
    Arm,
    ArmBuilder,
    RawConfig,
    only_behavior,
    setting_path,
)
from mlagents_transfer.experiments.running.inputs import (
    CHECKPOINT_KEYS,
    content_name,
    file_settings,
    source_of,
)
from mlagents_transfer.experiments.running.job import Job
from mlagents_transfer.experiments.running.sources import describe_source
from mlagents_transfer.experiments.running.updates import MATCHED_ARMS
from mlagents_transfer.host.preflight import check_run
from mlagents_transfer.methods.choice import requested_plan
from mlagents_transfer.project.setups import Lookup, absolute_places
from mlagents_transfer.sources.paths import as_path, find_checkpoint

MAX_SEEDS = 1000
_LARGEST_SEED = 2**30  # Unity takes a 32-bit seed, to which ML-Agents adds the player's number.


@dataclass(frozen=True)
class Experiment:
    config: Path
    env: str | None = None  # Default: the config's env_settings.env_path.
    env_args: Sequence[str] | None = None
    source: Path | None = None  # Default: the config's transfer_path.
    arms: Sequence[Arm] = (Arm("transfer"), Arm("scratch"))
    seeds: Sequence[int] = (1, 2, 3, 4, 5)
    overrides: Mapping[str, Any] = field(default_factory=dict)  # As an arm's, for every arm.
    behavior: str | None = None
    baseline: str | None = None
    threshold: float | None = None


@dataclass(frozen=True)
class Workload:
    behavior: str
    jobs: list[Job]
    files: dict[str, Path]  # Each of the jobs' inputs, and where it lies now.
    source_levels: dict[str, SourceLevel]  # By the source's name in `files`, where known.
    notices: list[str]  # About the config files, each once.


def plan_workload(experiment: Experiment) -> Workload:
    names = [arm.name for arm in experiment.arms]
    _check_names(names)
    _check_seeds(experiment.seeds)
    check_choices(names, experiment.baseline, experiment.threshold)
    behavior = experiment.behavior or only_behavior(experiment.config)
    common = dict(experiment.overrides)
    if experiment.env is not None:
        common["env_settings.env_path"] = experiment.env
    if experiment.env_args is not None:
        common["env_settings.env_args"] = list(experiment.env_args)
    source = experiment.source or _written_source(experiment.config, behavior, common)
    builder = ArmBuilder(experiment.config, experiment.arms, behavior, source is not None, common)

    files: dict[str, Path] = {}
    levels: dict[str, SourceLevel] = {}
    notices: list[str] = []
    arms = []
    for arm in experiment.arms:
        name = arm.name
        try:
            config = builder.build(name)
            _locate_inputs(config, source)
            _locate_projects(config, experiment.config)
            _require_build(config)
            parsed = parse_config(config)
            _refuse_idle_overrides({**common, **arm.overrides}, parsed.ignored_keys, config, behavior)
            settings = _checked(parsed.options, behavior)
            if name in ("scratch", "fine-tune") and settings.trainer_type in STOCK_TRAINER:
                _check_fair(name, requested_plan(settings, behavior))
            inputs, known_levels = _name_inputs(config)
        except UserError as error:
            raise UserError(f"Arm {name}: {error}") from error
        files.update(inputs)
        levels.update(known_levels)
        notices += parsed.notices
        arms.append((name, config, tuple(inputs)))
    # Seed by seed, so that an interruption leaves the arms about equally far.
    jobs = [Job(name, seed, config, inputs) for seed in experiment.seeds for name, config, inputs in arms]
    return Workload(behavior, jobs, files, levels, list(dict.fromkeys(notices)))


def _written_source(config: Path, behavior: str, common: Mapping[str, Any]) -> Path | None:
    settings = ArmBuilder(config, [], behavior, False, common).build(AS_WRITTEN)["behaviors"][behavior]
    written = source_of(settings)
    return None if written is None else Path(written)


def _locate_inputs(config: RawConfig, source: Path | None) -> None:
    for behavior, settings in config["behaviors"].items():
        for section, key in file_settings(settings):
            path = source if section[key] == SOURCE else as_path(str(section[key]))
            if path is None:
                raise UserError("It needs a source. Give --source RUN, or choose other arms with --only.")
            section[key] = str(find_checkpoint(path, behavior) if key in CHECKPOINT_KEYS else path)


def _locate_projects(config: RawConfig, path: Path) -> None:
    """A job has another working folder, and a copy of the config."""
    Lookup.config_folder = path.absolute().parent
    for settings in config["behaviors"].values():
        if settings.get("trainer_type") in STOCK_TRAINER:
            keys = settings.setdefault("hyperparameters", {})
            keys |= absolute_places(keys.get("unity_project"), keys.get("old_unity_project"))


def _name_inputs(config: RawConfig) -> tuple[dict[str, Path], dict[str, SourceLevel]]:
    """Replace each file's path in the config by a name for its content. Both results go by such names."""
    files = {}
    levels = {}
    for section, key in file_settings(config["behaviors"]):
        path = Path(section[key])
        if not path.is_dir():  # A folder of demonstrations stays where it is.
            section[key] = content_name(path)
            files[section[key]] = path
            if key in CHECKPOINT_KEYS:
                beside, level = describe_source(path)
                folder = section[key].rpartition("/")[0]
                files |= {f"{folder}/{name}": file for name, file in beside.items()}
                if level is not None:
                    levels[section[key]] = level
    return files, levels


def _require_build(config: RawConfig) -> None:
    if not isinstance(config.get("env_settings"), dict) or not config["env_settings"].get("env_path"):
        raise UserError("It needs a build to train in, since the Editor serves one run. Give --env PATH.")


def _refuse_idle_overrides(
    overrides: Mapping[str, Any], ignored: list[str], config: RawConfig, behavior: str
) -> None:
    """A key that ML-Agents skips may stay in a file, but an arm that changes nothing would mislead."""
    # `ignored` covers only our trainers, and an arm may use a stock one.
    hints = dict(ignored_keys(config["behaviors"][behavior], TrainerSettings, f"behaviors.{behavior}"))
    written = [".".join(setting_path(key, behavior)) for key, value in overrides.items() if value is not None]
    for key in [*ignored, *hints]:
        if any(f"{key}.".startswith(f"{path}.") or path.startswith(f"{key}.") for path in written):
            advice = hints.get(key, "Correct it, or leave it out.")
            raise UserError(f"{key} would change nothing: ML-Agents has no such key there. {advice}")


def _checked(options: RunOptions, behavior: str) -> TrainerSettings:
    options.checkpoint_settings.run_id = uuid.uuid4().hex  # Like each of our runs, it meets no earlier one.
    check_run(options, planned={})
    settings = options.behaviors[behavior]
    if settings.max_steps < 2 * settings.summary_freq:
        raise UserError(
            f"A summary_freq of {settings.summary_freq} gives no curve in {settings.max_steps} steps. "
            f"Lower it, for example with --set summary_freq={max(1, settings.max_steps // 50)}."
        )
    return settings


def _check_fair(arm: str, plan: Plan) -> None:
    """A config may leave the encoder to the model loss alone, and these arms take that loss away."""
    losses = plan.losses
    trained = losses.policy_moves_encoder or losses.value_moves_encoder or losses.model_moves_encoder
    if not (trained or plan.layout.separate_policy_net):
        raise UserError(
            "No loss would train its encoder, and anything would beat it. "
            f"Add --arm {arm} separate_policy_train=false, or another setting that trains it."
        )


def _check_names(names: list[str]) -> None:
    for name in names:
        if not name.strip() or not name.isprintable():
            raise UserError(f"An arm's name must be printable text, not {quoted(printable(name))}.")
        if names.count(name) > 1:
            raise UserError(f"Two arms are named {name}. Rename one.")
    if EQUAL_UPDATES in names and not set(MATCHED_ARMS) <= set(names):
        raise UserError(
            f"{EQUAL_UPDATES} is set from the runs of {' and '.join(MATCHED_ARMS)}. Include both."
        )


def _check_seeds(seeds: Sequence[int]) -> None:
    if not 1 <= len(seeds) <= MAX_SEEDS:
        raise UserError(f"The number of seeds must be from 1 to {MAX_SEEDS}.")
    if len(set(seeds)) < len(seeds) or not all(0 <= seed <= _LARGEST_SEED for seed in seeds):
        raise UserError(f"Seeds must differ from each other, and be from 0 to {_LARGEST_SEED}.")
