"""Images as Unity sends them: three channels to a PNG, and the PNGs joined end to end.

Pillow takes seven times as long over an 84 by 84 frame, which would be most of a camera scene's step.
"""

import struct
import zlib

import numpy as np
from numpy.typing import ArrayLike


def encode(image: ArrayLike) -> bytes:
    """Encode a (channels, height, width) image, uint8 or in [0, 1]."""
    planes = np.asarray(image)
    if planes.dtype != np.uint8:
        planes = np.rint(np.clip(planes, 0, 1) * 255).astype(np.uint8)
    return b"".join(_png(planes[first : first + 3]) for first in range(0, len(planes), 3))


def _png(planes: np.ndarray) -> bytes:
    _, height, width = planes.shape
    # Each row starts with its filter type, which stays 0.
    rows = np.zeros((height, 1 + 3 * width), np.uint8)
    for channel, plane in enumerate(planes):
        rows[:, 1 + channel :: 3] = plane
    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    pixels = zlib.compress(rows.data, 1)
    return b"\x89PNG\r\n\x1a\n" + _chunk(b"IHDR" + header) + _chunk(b"IDAT" + pixels) + _chunk(b"IEND")


def _chunk(tagged: bytes) -> bytes:
    return struct.pack(">I", len(tagged) - 4) + tagged + struct.pack(">I", zlib.crc32(tagged))
