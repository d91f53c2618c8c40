"""Which jobs are left to do, and whether the finished ones still answer the same question."""

import copy
import functools
import json
from collections.abc import Callable, Iterator
from typing import Any

from mlagents_transfer.errors import UserError, quoted
from mlagents_transfer.experiments.running.arms import EQUAL_UPDATES
from mlagents_transfer.experiments.running.job import Job
from mlagents_transfer.experiments.running.store import Store
from mlagents_transfer.experiments.running.updates import MATCHED_ARMS

Identity = dict[str, Any]


def identities(jobs: list[Job], env_fingerprint: Callable[[str], str]) -> dict[str, Identity]:
    """Each arm's config, with contents in place of paths: moving a source or a build changes nothing."""
    fingerprint = functools.cache(env_fingerprint)
    arms = {job.arm: copy.deepcopy(job.config) for job in jobs}
    for config in arms.values():
        config["env_settings"]["env_path"] = fingerprint(str(config["env_settings"]["env_path"]))
    if EQUAL_UPDATES in arms:
        arms[EQUAL_UPDATES]["matches"] = {name: arms[name] for name in MATCHED_ARMS}
    return json.loads(json.dumps(arms, default=str))  # As it will be read back.


def remaining(jobs: list[Job], arms: dict[str, Identity], store: Store, replace: bool) -> list[Job]:
    left = []
    for job in jobs:
        record = store.record(job.arm, job.seed)
        if record is None or record.status != "finished":
            left.append(job)
        elif record.identity != arms[job.arm]:
            if not replace:
                changes = ", ".join(list(_changes(record.identity, arms[job.arm]))[:5])
                raise UserError(
                    f"{store.root} holds a finished run of {job.arm}, seed {job.seed}, from before a change "
                    f"in {changes}. Change --out, or add --replace to move such runs aside and train again."
                )
            left.append(job)
    return left


def _changes(old: Identity, new: Identity) -> Iterator[str]:
    files = {"env_path": "the build", "transfer_path": "the source", "init_path": "the source"}
    for key in {**old, **new}:
        before, after = old.get(key), new.get(key)
        if isinstance(before, dict) and isinstance(after, dict):
            yield from _changes(before, after)
        elif before != after or (key in old) != (key in new):
            yield files.get(key) or f"{key} ({quoted(before)} then, {quoted(after)} now)"
