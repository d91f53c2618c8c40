"""The folder of a comparison. Nothing in it is ever deleted: a run that is redone is moved aside.

comparison.json       the format, and the latest command's arms, seeds, baseline and threshold
sources.json          the returns of the sources in inputs/; a folder may lack it
inputs/               copies of the source and other files that runs read, by content
runs/ARM/seed-N/      an ML-Agents run folder, with job.json, config.yaml and train.log
set-aside/ARM/seed-N.K/
"""

import contextlib
import dataclasses
import hashlib
import itertools
import json
import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from mlagents_transfer.checkpoint.atomic import atomic_path
from mlagents_transfer.errors import UserError
from mlagents_transfer.experiments.reporting.runs import Run, SourceLevel, read_curve, read_run
from mlagents_transfer.experiments.running.inputs import source_of
from mlagents_transfer.experiments.running.job import LOG_NAME

FORMAT = 1
_COMPARISON = "comparison.json"
_RECORD = "job.json"
_SOURCES = "sources.json"


@dataclasses.dataclass(frozen=True)
class Comparison:
    behavior: str
    arms: list[str]
    seeds: list[int]
    baseline: str | None
    threshold: float | None


@dataclasses.dataclass(frozen=True)
class JobRecord:
    identity: dict[str, Any]  # Everything but the seed that decides what the run does.
    status: str  # "pending", "finished" or "failed"
    error: str = ""
    earlier_failures: int = 0


@dataclasses.dataclass
class _Sources:
    """Apart from the job records, so that learning a source's return outdates no finished run."""

    levels: dict[str, SourceLevel]  # By the source's name under inputs/.

    def __post_init__(self) -> None:
        self.levels = {name: _source_level(level) for name, level in dict(self.levels).items()}


def _source_level(level: Any) -> SourceLevel:
    """From JSON it comes as a mapping."""
    if isinstance(level, SourceLevel):
        return level
    return SourceLevel(float(level["start_return"]), float(level["final_return"]))


class Store:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.inputs = root / "inputs"

    def folder(self, arm: str, seed: int) -> Path:
        return self.root / "runs" / _folder_name(arm) / f"seed-{seed}"

    def comparison(self) -> Comparison | None:
        return _read(self.root / _COMPARISON, Comparison)

    def write_comparison(self, comparison: Comparison) -> None:
        _write(self.root / _COMPARISON, comparison)

    def record(self, arm: str, seed: int) -> JobRecord | None:
        folder = self.folder(arm, seed)
        record = _read(folder / _RECORD, JobRecord)
        if record is None and any(path.name != f"{_RECORD}.partial" for path in folder.glob("*")):
            raise UserError(f"{folder} was not written by mlagents-transfer. Move it, or change --out.")
        return record

    def keep_inputs(self, files: Mapping[str, Path]) -> None:
        """Runs read copies, since the source may train on, or be deleted, while they wait their turn."""
        for name, original in files.items():
            if not (self.inputs / name).exists():
                with atomic_path(self.inputs / name, must_replace=True) as partial:
                    shutil.copyfile(original, partial)

    def source_levels(self) -> dict[str, SourceLevel]:
        stored = _read(self.root / _SOURCES, _Sources)
        return stored.levels if stored else {}

    def keep_source_levels(self, levels: Mapping[str, SourceLevel]) -> None:
        """Earlier ones stay, since the same source may come again without its TensorBoard files."""
        known = {**self.source_levels(), **levels}
        if known:
            _write(self.root / _SOURCES, _Sources(known))

    def begin(self, arm: str, seed: int, identity: dict[str, Any]) -> None:
        """Give the run a folder that holds only its record."""
        folder = self.folder(arm, seed)
        old = self.record(arm, seed)
        failures = 0
        if old is not None and old.identity == identity:
            failures = old.earlier_failures + 1 if old.status == "failed" else old.earlier_failures
        if old is not None and [path.name for path in folder.iterdir()] != [_RECORD]:
            shelf = self.root / "set-aside" / folder.parent.name
            shelf.mkdir(parents=True, exist_ok=True)
            places = (shelf / f"{folder.name}.{number}" for number in itertools.count(1))
            folder.rename(next(place for place in places if not place.exists()))
        _write(folder / _RECORD, JobRecord(identity, "pending", earlier_failures=failures))

    def end(self, arm: str, seed: int, error: str) -> None:
        record = self.record(arm, seed)
        assert record is not None
        ended = dataclasses.replace(record, status="failed" if error else "finished", error=error)
        _write(self.folder(arm, seed) / _RECORD, ended)

    def run(self, arm: str, seed: int, behavior: str) -> Run:
        """A run that did not finish comes back as failed, so that no report can leave it out."""
        folder = self.folder(arm, seed).resolve()
        record = self.record(arm, seed)
        if record is None:
            return Run(arm, seed, behavior, folder, read_curve(folder, behavior), "failed", "it is missing")
        if record.status == "finished":
            run = read_run(folder, arm, behavior)
        else:
            error = record.error or "it has not finished"
            if (folder / LOG_NAME).exists():
                error += f" (see {self.folder(arm, seed).relative_to(self.root).as_posix()}/{LOG_NAME})"
            run = Run(arm, seed, behavior, folder, read_curve(folder, behavior), "failed", error)
        settings = record.identity.get("behaviors", {}).get(behavior, {})
        source = source_of(settings)
        # Under self-play, the run's own return says nothing of the skill that it kept.
        level = self.source_levels().get(source) if source and settings.get("self_play") is None else None
        return dataclasses.replace(
            run,
            seed=seed,
            earlier_failures=record.earlier_failures,
            has_source=bool(source),
            source_level=level,
        )

    def runs(self, comparison: Comparison) -> list[Run]:
        return [
            self.run(arm, seed, comparison.behavior) for arm in comparison.arms for seed in comparison.seeds
        ]

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """The system releases the lock when the process ends, so a crash leaves none behind."""
        try:
            held = FileLock(self.root / ".lock").acquire(timeout=0)
        except Timeout as error:
            raise UserError(f"Another compare is using {self.root}. Wait for it, or change --out.") from error
        with held:
            yield


def _folder_name(arm: str) -> str:
    """Safe and distinct on every file system, also one that ignores case."""
    name = re.sub(r"[^a-z0-9_-]+", "-", arm.lower()).strip("-")[:40]
    if name == arm and not re.fullmatch(r"con|prn|aux|nul|com\d|lpt\d", name):
        return name
    return f"{name or 'arm'}+{hashlib.sha256(arm.encode()).hexdigest()[:8]}"


def _read(path: Path, kind: type) -> Any:
    if not path.exists():
        return None
    try:
        data = json.loads(path.read_bytes())
        if data["format"] > FORMAT:
            raise UserError(f"{path} was written by a newer mlagents-transfer. Upgrade, or change --out.")
        return kind(**{field.name: data[field.name] for field in dataclasses.fields(kind)})
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(
            f"{path} is damaged, or not from mlagents-transfer. Move it, or change --out."
        ) from error


def _write(path: Path, content: Comparison | JobRecord | _Sources) -> None:
    with atomic_path(path, must_replace=True) as partial:
        partial.write_text(json.dumps({"format": FORMAT, **dataclasses.asdict(content)}, indent=2))
