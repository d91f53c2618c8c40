"""An `AgentBuffer` over contiguous arrays: SAC's replay, and both of PPO's buffers."""

import math
from collections.abc import Iterator
from typing import BinaryIO

import h5py
import numpy as np
from mlagents.torch_utils import torch
from mlagents.trainers.buffer import AgentBuffer, AgentBufferKey, BufferKey, ObservationKeyPrefix
from mlagents_envs.base_env import BehaviorSpec

from mlagents_transfer.algorithms.experience import PER_SEQUENCE, as_buffer, is_next
from mlagents_transfer.algorithms.groups import widened
from mlagents_transfer.scene.names import stacks_of
from mlagents_transfer.scene.spec import SensorSpec, sensors_of

FORMAT_VERSION = 1
_NO_END = -1
_CHUNK_BYTES = 2**26


def _pack(values: np.ndarray) -> np.ndarray:
    """Images as bytes, if `_unpack` then restores every bit."""
    if values.ndim == 4 and values.dtype == np.float32:
        packed = np.rint(values.clip(0, 1) * 255).astype(np.uint8)
        if np.array_equal(_unpack(packed), values):
            return packed
    return values


def _unpack(values: np.ndarray) -> np.ndarray:
    return torch.from_numpy(values).float().div_(255).numpy() if values.dtype == np.uint8 else values


class _Column:
    """An array that grows in place as it fills. Rows leave only as copies, so moving it is safe.

    Images lie in memory with their channels last, which convolutions run faster on.
    """

    def __init__(self, limit: float) -> None:
        self.limit = limit
        self.data: np.ndarray | None = None

    def put(self, rows: np.ndarray, values: np.ndarray) -> None:
        if not len(rows):
            return
        if self.data is None or self.data.dtype == np.uint8:
            values = _pack(values)
        if values.ndim == 4:
            values = values.transpose(0, 2, 3, 1)
        if self.data is None:
            self.data = np.zeros((0, *values.shape[1:]), values.dtype)
        elif self.data.dtype == np.uint8 and values.dtype != np.uint8:
            self.data = _unpack(self.data).copy()  # to own it, or it could not grow
        if values.ndim == 3:  # a group may have grown
            self.data = widened(self.data, values.shape[1])
            values = widened(values, self.data.shape[1])
        if (needed := int(rows.max()) + 1) > len(self.data):
            self.data.resize((int(min(needed + needed // 8, self.limit)), *values.shape[1:]), refcheck=False)
        self.data[rows] = values

    def take(self, rows: np.ndarray) -> np.ndarray:
        assert self.data is not None
        values = _unpack(self.data.take(rows, axis=0, mode="wrap"))
        return values.transpose(0, 3, 1, 2) if values.ndim == 4 else values


class Replay(AgentBuffer):
    """Holds the newest `capacity` steps, or all of them, as whole padded sequences.

    A step's next observation is the observation of the row after it. Only where a trajectory ends is
    it stored by itself, in a slot that the row points to.
    """

    def __init__(self, capacity: int | None = None, sequence_length: int = 1) -> None:
        super().__init__()
        self.sequence_length = sequence_length
        self.capacity = math.ceil(capacity / sequence_length) * sequence_length if capacity else math.inf
        self.reset_agent()

    def reset_agent(self) -> None:
        self._columns: dict[AgentBufferKey, _Column] = {}
        self._end_obs: dict[AgentBufferKey, _Column] = {}
        self._end_slot = _Column(self.capacity)
        self._free_slots: list[int] = []
        self._slots = self._size = self._head = 0

    @property
    def num_experiences(self) -> int:
        return self._size

    @property
    def nbytes(self) -> int:
        columns = [*self._columns.values(), *self._end_obs.values(), self._end_slot]
        return sum(column.data.nbytes for column in columns if column.data is not None)

    def __iter__(self) -> Iterator[AgentBufferKey]:
        return iter([*self._columns, *self._end_obs])

    def __len__(self) -> int:
        return len(self._columns) + len(self._end_obs)

    def __contains__(self, key: object) -> bool:
        return key in self._columns or key in self._end_obs

    def __getitem__(self, key: AgentBufferKey) -> np.ndarray:
        """A copy of a whole field, oldest step first."""
        rows = self._oldest_first()
        return self._next_obs(key, rows) if key in self._end_obs else self.take(key, rows)

    def __setitem__(self, key: AgentBufferKey, values: np.ndarray) -> None:
        self._columns.setdefault(key, _Column(self.capacity)).put(self._oldest_first(), values)

    def append(self, steps: AgentBuffer, lengths: np.ndarray | None = None) -> None:
        """Add trajectories, by default one. Each has one next observation, and a memory for each sequence."""
        lengths = np.array([steps.num_experiences]) if lengths is None else lengths
        padded = lengths + -lengths % self.sequence_length
        starts = padded.cumsum() - padded
        ends = np.zeros(padded.sum(), bool)
        ends[starts + lengths - 1] = True
        arrays = {key: np.asarray(field) for key, field in steps.items()}
        if len(ends) > lengths.sum():
            rows = np.arange(lengths.sum()) + np.repeat(starts - (lengths.cumsum() - lengths), lengths)
            for key, values in arrays.items():
                if not (is_next(key) or key in PER_SEQUENCE):
                    arrays[key] = np.full(
                        (len(ends), *values.shape[1:]), key is BufferKey.ACTION_MASK, values.dtype
                    )
                    arrays[key][rows] = values
        self._write(arrays, ends)

    def gather(self, sequences: np.ndarray, next_obs: bool = True) -> AgentBuffer:
        rows = self._rows_of(sequences)
        arrays = {key: self.take(key, rows) for key in self._columns}
        for key, values in arrays.items():
            if values.dtype == bool:
                arrays[key] = values.astype(np.float32)
        if next_obs:
            arrays.update({key: self._next_obs(key, rows) for key in self._end_obs})
        return as_buffer(arrays)

    def sample_mini_batch(
        self, batch_size: int, sequence_length: int = 1, next_obs: bool = True
    ) -> AgentBuffer:
        return self.gather(self.sample(batch_size), next_obs)

    def sample(self, batch_size: int) -> np.ndarray:
        """Random sequence numbers."""
        return np.random.randint(
            self._size // self.sequence_length, size=max(batch_size // self.sequence_length, 1)
        )

    def following(self, rows: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Runs of steps from each row, (count, rows), and which are real. A trajectory's last repeats."""
        goes_on = self._end_slot.take(rows + np.arange(count - 1)[:, None]) == _NO_END
        real = np.vstack([np.ones(len(rows), bool), np.logical_and.accumulate(goes_on)])
        return (rows + real.cumsum(0) - 1) % self._size, real

    def shuffled(self, batch_size: int) -> np.ndarray:
        """Sequence numbers for one pass, (minibatches, sequences). As in stock, the remainder sits it out."""
        order = np.random.permutation(self._size // self.sequence_length)
        count = max(batch_size // self.sequence_length, 1)
        return order[: len(order) // count * count].reshape(-1, count)

    def thinned(self, steps: int) -> "Replay":
        """A new buffer with a random choice of this one's sequences."""
        kept = np.random.permutation(self._size // self.sequence_length)[: steps // self.sequence_length]
        thin = Replay(sequence_length=self.sequence_length)
        for arrays, ends in self._chunks(self._rows_of(np.sort(kept))):
            thin._write(arrays, ends)
        return thin

    def save_to_file(self, file_object: BinaryIO) -> None:
        with h5py.File(file_object, "w") as file:
            file.attrs.update(format_version=FORMAT_VERSION, sequence_length=self.sequence_length)
            for index, (arrays, ends) in enumerate(self._chunks(self._oldest_first())):
                file.create_dataset(f"{index}/ends", data=ends)
                for key, values in arrays.items():
                    name = f"{index}/fields/{self._encode_key(key)}"
                    file.create_dataset(name, data=_pack(values), compression="lzf" if values.size else None)

    def load_from_file(self, file_object: BinaryIO) -> None:
        self.reset_agent()
        with h5py.File(file_object, "r") as file:
            if file.attrs.get("format_version") != FORMAT_VERSION:
                raise ValueError(f"its format version is {file.attrs.get('format_version')}")
            if file.attrs["sequence_length"] != self.sequence_length:
                raise ValueError(f"its sequence_length is {file.attrs['sequence_length']}")
            for index in range(len(file)):
                fields = file[f"{index}/fields"]
                arrays = {self._decode_key(name): _unpack(fields[name][()]) for name in fields}
                self._write(arrays, file[f"{index}/ends"][()])

    def _write(self, arrays: dict[AgentBufferKey, np.ndarray], ends: np.ndarray) -> None:
        """Rows are whole sequences. Next observations have a row for each True of `ends`."""
        skip = int(max(len(ends) - self.capacity, 0))
        skipped_ends, ends = int(ends[:skip].sum()), ends[skip:]
        rows = self._head + np.arange(len(ends))
        if self.capacity < math.inf:
            rows %= int(self.capacity)
        if len(overwritten := rows[rows < self._size]):
            released = self._end_slot.take(overwritten)
            self._free_slots += released[released != _NO_END].tolist()
        slots = np.array([self._new_slot() for _ in range(ends.sum())], dtype=np.int32)
        end_slot = np.full(len(rows), _NO_END, dtype=np.int32)
        end_slot[ends] = slots
        self._end_slot.put(rows, end_slot)
        # Observations go first, so that the first field of a sample has a row for each step.
        for key in sorted(arrays, key=lambda key: key in PER_SEQUENCE):
            if is_next(key):
                self._end_obs.setdefault(key, _Column(self.capacity)).put(slots, arrays[key][skipped_ends:])
            else:
                stride = self.sequence_length if key in PER_SEQUENCE else 1
                column = self._columns.setdefault(key, _Column(self.capacity / stride))
                column.put(rows[::stride] // stride, arrays[key][skip // stride :])
        self._size = int(min(self._size + len(rows), self.capacity))
        self._head = int((self._head + len(rows)) % self.capacity)

    def _new_slot(self) -> int:
        if self._free_slots:
            return self._free_slots.pop()
        self._slots += 1
        return self._slots - 1

    def _rows_of(self, sequences: np.ndarray) -> np.ndarray:
        if self.sequence_length == 1:
            return sequences
        return (sequences[:, None] * self.sequence_length + np.arange(self.sequence_length)).ravel()

    def _oldest_first(self) -> np.ndarray:
        return np.roll(np.arange(self._size), -self._head)

    def take(self, key: AgentBufferKey, rows: np.ndarray) -> np.ndarray:
        if self.sequence_length > 1 and key in PER_SEQUENCE:
            rows = rows[:: self.sequence_length] // self.sequence_length
        return self._columns[key].take(rows)

    def _next_obs(self, key: AgentBufferKey, rows: np.ndarray) -> np.ndarray:
        values = self._columns[ObservationKeyPrefix.OBSERVATION, key[1]].take(rows + 1)
        slots = self._end_slot.take(rows)
        if len(ends := np.flatnonzero(slots != _NO_END)):
            values[ends] = self._end_obs[key].take(slots[ends])
        return values

    def _chunks(self, rows: np.ndarray) -> Iterator[tuple[dict[AgentBufferKey, np.ndarray], np.ndarray]]:
        """Those rows in pieces of bounded size, as `_write` takes them."""
        sequence_bytes = self.sequence_length * self.nbytes // max(self._size, 1)
        length = max(_CHUNK_BYTES // max(sequence_bytes, 1), 1) * self.sequence_length
        for start in range(0, len(rows), length):
            part = rows[start : start + length]
            ends = (self._end_slot.take(part) != _NO_END) | (np.diff(part, append=-1) != 1)
            arrays = {key: self.take(key, part) for key in self._columns}
            yield arrays | {key: self._next_obs(key, part[ends]) for key in self._end_obs}, ends


def _bytes_per_value(sensor: SensorSpec) -> int:
    """A grey camera sends the mean of three bytes, which no byte holds."""
    is_grey = sensor.shape[0] == stacks_of(sensor)
    return 1 if len(sensor.shape) == 3 and not is_grey else 4


def bytes_per_step(spec: BehaviorSpec, memory_size: int, sequence_length: int) -> float:
    """What SAC's replay takes for one step, with trajectory ends left out."""
    sensors = sum(math.prod(sensor.shape) * _bytes_per_value(sensor) for sensor in sensors_of(spec))
    actions = spec.action_spec
    action = 4 * (actions.continuous_size + actions.discrete_size) + sum(actions.discrete_branches)
    reward, end_slot, done, mask = 4, 4, 1, 1
    return sensors + action + reward + end_slot + done + mask + 2 * 4 * memory_size / sequence_length
