"""Whether a recording is from before an edit that changed no size."""

import math

import numpy as np

from mlagents_transfer.methods.transfer import Transfer
from mlagents_transfer.returns.estimate import ERROR_RATE
from mlagents_transfer.scene.likeness import Likeness
from mlagents_transfer.scene.statistics import MIN_ROWS, ColumnStatistics
from mlagents_transfer.trainers.demo_files import Recording


def has_old_values(recording: Recording, transfer: Transfer) -> bool:
    """Whether they fit the source's record clearly better as they are than through the mapping.

    A file's date cannot show that, since a copy or a checkout gives an old file a new date.
    """
    if transfer.hidden or len(recording.pairs) < MIN_ROWS:
        return False
    obs = [recording.obs(index) for index in range(len(recording.spec.observation_specs))]
    through_mapping = transfer.mapping.source_obs(obs)
    episodes = max(sum(pair.agent_info.done for pair in recording.pairs), 1)

    def fit(record: ColumnStatistics, rows: np.ndarray) -> float:
        same_places = np.arange(rows.shape[1])[None]
        return float(Likeness(record, ColumnStatistics.of(rows, episodes)).totals(same_places)[0])

    records = transfer.source.statistics().items()
    lead = sum(fit(record, obs[index]) - fit(record, through_mapping[index]) for index, record in records)
    return lead > -math.log(ERROR_RATE)
