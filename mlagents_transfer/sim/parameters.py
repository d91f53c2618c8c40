"""Environment parameters: the side channel that carries them, and their samplers."""

import random
import struct
import uuid
from collections.abc import Callable

_CHANNEL = uuid.UUID("534c891e-810f-11ea-a9d0-822485860400").bytes_le
_RECORD = struct.Struct("<16si")
_CONSTANT = 0
_UNIFORM = 0
_GAUSSIAN = 1


class Parameters:
    def __init__(self) -> None:
        self._draws: dict[str, Callable[[], float]] = {}

    def get(self, key: str, default: float) -> float:
        """The parameter's value. Where the trainer sent a sampler, each call draws anew."""
        draw = self._draws.get(key)
        return default if draw is None else draw()

    def receive(self, records: bytes) -> None:
        """Read the side-channel data of one message, skipping the other channels."""
        offset = 0
        while offset < len(records):
            channel, size = _RECORD.unpack_from(records, offset)
            offset += _RECORD.size + size
            if channel == _CHANNEL:
                self._set(records[offset - size : offset])

    def _set(self, payload: bytes) -> None:
        (length,) = struct.unpack_from("<i", payload)
        key, kind = struct.unpack_from(f"<{length}si", payload, 4)
        rest = payload[length + 8 :]
        if kind == _CONSTANT:
            (value,) = struct.unpack("<f", rest)
            self._draws[key.decode()] = lambda: value
        else:
            self._draws[key.decode()] = _sampler(rest)


def _sampler(payload: bytes) -> Callable[[], float]:
    seed, kind = struct.unpack_from("<ii", payload)
    rng = random.Random(seed)
    if kind in (_UNIFORM, _GAUSSIAN):
        first, second = struct.unpack_from("<ff", payload, 8)
        draw = rng.uniform if kind == _UNIFORM else rng.gauss
        return lambda: draw(first, second)
    ranges = list(struct.iter_unpack("<ff", payload[12:]))
    widths = [abs(high - low) for low, high in ranges]
    return lambda: rng.uniform(*rng.choices(ranges, widths if any(widths) else None)[0])
