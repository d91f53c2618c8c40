"""SAC's replay on disk and in memory, as the log tells of it."""

from pathlib import Path

import psutil
from mlagents_envs.logging_util import get_logger

from mlagents_transfer.algorithms.policy import LatentPolicy
from mlagents_transfer.algorithms.replay import Replay, bytes_per_step
from mlagents_transfer.checkpoint.atomic import atomic_path, newest_version
from mlagents_transfer.errors import reason

logger = get_logger(__name__)

REPLAY_NAME = "last_replay_buffer.hdf5"


def save_replay(replay: Replay, folder: Path) -> None:
    path = folder / REPLAY_NAME
    with atomic_path(path) as partial, open(partial, "wb+") as file:
        replay.save_to_file(file)
    logger.info(f"Saved the replay to {path} ({path.stat().st_size:,} bytes).")


def load_replay(replay: Replay, folder: Path) -> None:
    path = newest_version(folder / REPLAY_NAME)
    try:
        with open(path, "rb") as file:
            replay.load_from_file(file)
    except (OSError, KeyError, ValueError) as error:
        replay.reset_agent()
        logger.warning(f"Cannot load the replay {path}, so it starts empty: {reason(error)}")
    else:
        logger.info(f"Loaded {replay.num_experiences:,} steps from {path}.")


def log_size(behavior: str, replay: Replay, policy: LatentPolicy, max_steps: int) -> None:
    steps = replay.capacity
    size = steps * bytes_per_step(policy.behavior_spec, policy.m_size, policy.sequence_length)
    logger.info(f"The replay of {behavior} will take {size / 1e6:,.1f} MB when full ({steps:,} steps).")
    available = psutil.virtual_memory().available
    if size * min(max_steps / steps, 1) > available:
        logger.warning(
            f"The replay of {behavior} will not fit in the {available / 1e6:,.0f} MB of free memory. "
            "Lower buffer_size."
        )
