"""Read a behaviour's TensorBoard files.

TensorBoard's own loader works out each checksum in Python, and so takes 28 times as long.
"""

import itertools
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError
from tensorboard.compat.proto.event_pb2 import Event

from mlagents_transfer.returns.estimate import Tally

# A record is its length and that length's checksum, then the event and the event's checksum.
_HEADER = struct.Struct("<QI")
_CHECKSUM_SIZE = 4


class Point(NamedTuple):
    step: int
    seconds: float
    scalars: dict[str, float]
    histograms: dict[str, Tally]


def event_files(folder: Path) -> list[Path]:
    """Inside a Unity project, each has a .meta file beside it."""
    return sorted(path for path in folder.glob("events.out.tfevents.*") if path.suffix != ".meta")


def start_times(folder: Path) -> list[float]:
    """Of a behaviour's start and of each resume, in seconds since 1970."""
    return [event.wall_time for path in event_files(folder) for event in itertools.islice(_events(path), 1)]


def start_time(folder: Path) -> float:
    """When the behaviour first reported anything, in seconds since 1970."""
    return min(start_times(folder))


def read_points(folder: Path) -> list[Point]:
    """One point for each summary, in order of steps.

    `--resume` starts a new file. It replaces the steps that it repeats, and the pause before it is
    not training time.
    """
    files = [events for path in event_files(folder) if (events := list(_events(path)))]
    history: list[Point] = []
    for events in sorted(files, key=lambda events: events[0].wall_time):
        points: dict[int, Point] = {}
        for event in events:
            for value in event.summary.value:
                new = Point(event.step, event.wall_time - events[0].wall_time, {}, {})
                if value.HasField("simple_value"):
                    points.setdefault(event.step, new).scalars[value.tag] = value.simple_value
                elif value.histo.num:
                    points.setdefault(event.step, new).histograms[value.tag] = _tally(value.histo)
        if points:
            first = min(points)
            history = [point for point in history if point.step < first]
            elapsed = history[-1].seconds if history else 0.0
            history += [points[s]._replace(seconds=elapsed + points[s].seconds) for s in sorted(points)]
    return history


def _tally(histogram: Any) -> Tally:
    count, mean = round(histogram.num), histogram.sum / histogram.num
    return Tally(count, mean, max(histogram.sum_squares - count * mean**2, 0.0), histogram.min, histogram.max)


def _events(path: Path) -> Iterator[Any]:
    """Every whole event. A run that is still going, or was killed, may end in half of one."""
    data = path.read_bytes()
    offset = 0
    while offset + _HEADER.size <= len(data):
        start = offset + _HEADER.size
        end = start + _HEADER.unpack_from(data, offset)[0]
        if end == start or end + _CHECKSUM_SIZE > len(data):
            return
        try:
            yield Event.FromString(data[start:end])
        except DecodeError:
            return
        offset = end + _CHECKSUM_SIZE
