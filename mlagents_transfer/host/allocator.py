"""Has glibc keep the memory that a minibatch frees, for the next one.

By default it hands those pages back, and the system must then clear each of them again.
"""

import ctypes
import platform

# Of malloc.h
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_NEVER = -1
_LARGEST_HEAP_BLOCK = 32 * 2**20  # glibc's own limit. A larger one, such as a replay, still goes back.


def keep_freed_memory() -> None:
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, _LARGEST_HEAP_BLOCK)  # the next line stops it from growing by itself
        libc.mallopt(_M_TRIM_THRESHOLD, _NEVER)
