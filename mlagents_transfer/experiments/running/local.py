"""Run jobs as processes of this machine."""

import os
import threading
from pathlib import Path

from mlagents_transfer.experiments.running import inputs, job


class Local:
    def __init__(self, jobs: int | None) -> None:
        # Two cores a run by default: one for the trainer and one for the player.
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self.slots = jobs or max(1, cores // 2)

    def env_fingerprint(self, env: str) -> str:
        return inputs.env_fingerprint(env)

    def train(self, work: job.Job, folder: Path, files: Path, cancel: threading.Event) -> str:
        return job.train(work, folder, files, self.slots > 1, cancel.is_set)

    def close(self) -> None:
        pass
