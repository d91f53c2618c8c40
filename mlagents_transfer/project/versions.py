"""An agent's Inspector settings now, and as they were when its source trained."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from mlagents_transfer.project.commits import Commit, NoHistoryError, Repository
from mlagents_transfer.project.project import Found, NoSetupError, Project, Wanted, project_at, split_place
from mlagents_transfer.scene.setup import AgentSetup


class Version(NamedTuple):
    setup: AgentSetup
    origin: str  # for a sentence


def earlier_versions(place: Path, now: Found, wanted: Wanted, time: float) -> list[Version]:
    """Those that fit a source which began to train at `time`. The likeliest is first."""
    root, only = split_place(place)
    if all((root / path).stat().st_mtime < time for path in now.paths):
        assert wanted.sensors is not None and wanted.actions is not None
        if same := now.setup.fitted_to(wanted.sensors, wanted.actions):
            return [Version(same, "its files, which are older than the source")]
    try:
        repository = Repository(root)
        # An edit is often committed only after the run that tried it.
        nearest = [next(_fitting(repository, side, only, wanted), None) for side in repository.around(time)]
        if not any(nearest):
            raise NoHistoryError(
                "no commit near the source's time has an agent that fits it"
                + ", and this clone is shallow" * repository.is_shallow
            )
    except (NoHistoryError, OSError) as error:
        raise NoSetupError(f"{error}. If you have an older copy, name it in old_unity_project") from None
    return [version for version in nearest if version]


def in_copy(place: Path, wanted: Wanted) -> Version:
    return Version(project_at(place).find(wanted).setup, str(place))


def _fitting(repository: Repository, commits: list[Commit], only: str, wanted: Wanted) -> Iterator[Version]:
    for commit in commits:
        with repository.files(commit) as files:
            project = Project(files, only if only in files.of_kind(only) else "")  # it may have been renamed
        try:
            yield Version(project.find(wanted).setup, str(commit))
        except NoSetupError:
            continue
