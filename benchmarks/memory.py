"""Does a long run's memory stay flat once its replay is full? python -m benchmarks.memory [--steps N]"""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import yaml

from mlagents_transfer.host import launch

_DEMO_STEPS = 60_000 + 72_000
_REPORTS = 20


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=10 * _DEMO_STEPS)
    steps = parser.parse_args().steps
    settings = {
        "trainer_type": "sac_transfer",
        "hyperparameters": {
            "batch_size": 64,
            "buffer_size": steps // _REPORTS,
            "steps_per_update": 100,
            "init_entcoef": 0.05,
        },
        "network_settings": {"normalize": True, "hidden_units": 64},
        "max_steps": steps,
        **dict.fromkeys(["summary_freq", "checkpoint_interval"], steps // _REPORTS),
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.yaml").write_text(yaml.safe_dump({"default_settings": settings}))
        command = [
            sys.executable,
            "-u",
            "-m",
            "mlagents_transfer.experiments.running.one_thread",
            "config.yaml",
        ]
        command += [
            f"--base-port={launch.free_port()}",
            "--env",
            launch.PLAYER,
            "--env-args",
            "--agents",
            "96",
        ]
        with psutil.Popen(
            command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8"
        ) as run:
            for line in run.stdout:
                if found := re.search(r"Step: (\d+)", line):
                    trainer, rest = (
                        run.memory_info().rss,
                        sum(child.memory_info().rss for child in run.children(recursive=True)),
                    )
                    print(
                        f"step {int(found[1]):>9,}: trainer {trainer / 1e6:.1f} MB, player and its watcher "
                        f"{rest / 1e6:.1f} MB",
                        flush=True,
                    )
    return int(run.returncode)


if __name__ == "__main__":
    sys.exit(main())
