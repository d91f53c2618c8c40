import subprocess
import sys

import psutil
import pytest

GUARD = [sys.executable, "-m", "mlagents_transfer.experiments.running.guard", sys.executable, "-c"]

# Like a trainer, it starts a player in a session of its own.
TRAINER = """
import os, subprocess, sys, time
player = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"], start_new_session=True)
print(os.getpid(), player.pid, flush=True)
time.sleep(600)
"""


def test_the_exit_status_is_the_commands():
    with subprocess.Popen([*GUARD, "raise SystemExit(3)"], stdin=subprocess.PIPE) as guard:
        assert guard.wait() == 3


@pytest.mark.skipif(sys.platform == "win32", reason="sessions are POSIX")
def test_closing_stdin_ends_the_command_and_its_children(assert_ended):
    with subprocess.Popen([*GUARD, TRAINER], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as guard:
        family = [psutil.Process(int(pid)) for pid in guard.stdout.readline().split()]
    assert len(family) == 2
    assert guard.returncode == 137
    assert_ended(family)
