import platform
import subprocess
import sys

import pytest

PAGE_FAULTS = """
import resource, sys
from mlagents_transfer.host.allocator import keep_freed_memory

def minibatch():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    layers = [b"x" * 2**20 for _ in range(32)]
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

if sys.argv[1:]:
    keep_freed_memory()
print([minibatch() for _ in range(3)][-1])
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
def test_a_minibatch_gets_the_pages_of_the_last():
    kept, default = (
        int(subprocess.check_output([sys.executable, "-c", PAGE_FAULTS, *flag])) for flag in (["keep"], [])
    )
    assert 10 * kept < default
