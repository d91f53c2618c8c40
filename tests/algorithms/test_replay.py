import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mlagents.trainers.buffer import BufferKey
from mlagents.trainers.trajectory import ObsUtil

from benchmarks.synthetic import hand_over
from mlagents_transfer.algorithms.experience import as_buffer
from mlagents_transfer.algorithms.replay import Replay
from tests.agents import SAC, build, episode, scene

OBS, NEXT, MASK = ObsUtil.get_name_at(0), ObsUtil.get_name_at_next(0), BufferKey.MASKS


def steps(frames):
    return as_buffer({OBS: frames[:-1], NEXT: frames[-1:], MASK: np.ones(len(frames) - 1, bool)})


def rows(replay):
    real = replay[MASK]
    return list(zip(replay[OBS][real, 0].tolist(), replay[NEXT][real, 0].tolist(), strict=True))


@given(st.lists(st.integers(1, 30), min_size=1, max_size=12), st.integers(1, 40), st.sampled_from([1, 1, 4]))
def test_it_holds_what_a_plain_list_would(lengths, capacity, sequence_length):
    replay, plain = Replay(capacity, sequence_length), []
    for number, length in enumerate(lengths):
        frames = 100 * number + np.arange(length + 1, dtype=np.float32)[:, None]
        replay.append(steps(frames))
        plain += [(frames[i, 0], frames[i + 1, 0]) for i in range(length)] + [None] * (
            -length % sequence_length
        )
        expected = [row for row in plain[-replay.capacity :] if row]
        assert rows(replay) == expected
    sample = replay.sample_mini_batch(32)
    real = sample[MASK] > 0
    assert set(zip(sample[OBS][real, 0], sample[NEXT][real, 0], strict=True)) <= set(expected)
    assert set(rows(replay.thinned(replay.capacity))) == set(expected)
    file, loaded = io.BytesIO(), Replay(capacity, sequence_length)
    replay.save_to_file(file)
    loaded.load_from_file(file)
    assert rows(loaded) == expected


def test_a_pass_visits_each_step_once():
    replay = Replay()
    replay.append(steps(np.arange(13, dtype=np.float32)[:, None]))
    order = replay.shuffled(4)
    assert order.shape == (3, 4) and sorted(order.ravel()) == list(range(12)) != order.ravel().tolist()


def test_images_are_bytes_until_that_would_lose_a_bit():
    replay, rng = Replay(), np.random.default_rng(0)
    exact = rng.integers(256, size=(101, 3, 20, 20)).astype(np.float32) / np.float32(255)
    replay.append(steps(exact))
    assert replay.nbytes < 0.3 * exact.nbytes
    other = rng.random((3, 3, 20, 20), dtype=np.float32)
    replay.append(steps(other))
    np.testing.assert_array_equal(replay[OBS], np.concatenate([exact[:-1], other[:-1]]))
    np.testing.assert_array_equal(replay[NEXT], np.concatenate([exact[1:], other[1:]]))


def test_a_full_replay_is_small_and_stops_growing():
    trainer, sizes = build(SAC, scene(8), buffer_size=640), []
    for _ in range(40):
        hand_over(trainer, episode(trainer, 64))
        sizes.append(trainer.update_buffer.nbytes)
    assert sizes[15] == sizes[-1] < 1.5 * 48 * 640


def test_another_format_is_refused():
    file, replay = io.BytesIO(), Replay(sequence_length=4)
    replay.save_to_file(file)
    with pytest.raises(ValueError, match="sequence_length is 4"):
        Replay().load_from_file(file)


@given(st.lists(st.integers(1, 9), min_size=1, max_size=5), st.sampled_from([1, 4]))
def test_many_trajectories_at_once_are_the_same_as_one_by_one(lengths, sequence_length):
    together, apart = Replay(30, sequence_length), Replay(30, sequence_length)
    items = [
        steps(100 * i + np.arange(length + 1, dtype=np.float32)[:, None]) for i, length in enumerate(lengths)
    ]
    together.append(
        as_buffer({key: np.concatenate([item[key] for item in items]) for key in items[0]}), np.array(lengths)
    )
    for item in items:
        apart.append(item)
    assert rows(together) == rows(apart)


@pytest.mark.parametrize("signals", [{}, {"curiosity": {}}], ids=["extrinsic", "curiosity"])
def test_a_long_backup_is_the_discounted_rewards_up_to_the_end_and_then_the_value(signals):
    top = {"reward_signals": {"extrinsic": {"gamma": 0.5}, **signals}}
    trainer = build(SAC, return_steps=3, buffer_size=16, top=top)
    for length, timed_out in ((10, False), (4, False), (4, True)):  # the last wraps around the replay's end
        trajectory = episode(trainer, length)
        played = [step._replace(reward=1.0, interrupted=timed_out) for step in trajectory.steps]
        hand_over(trainer, trajectory._replace(steps=played))
    head = trainer.optimizer._ema_v.heads["extrinsic"]
    head.weight.zero_(), head.bias.fill_(16)
    backups = trainer.optimizer._long_backup(np.arange(10, 18) % 16)[:, 0]
    assert backups.tolist() == pytest.approx([3.75, 1.75, 1.5, 1, 3.75, 3.75, 5.5, 9])
