"""What does it cost to weigh the mappings of a large agent? python -m benchmarks.decisions

The values are noise of many sizes. A decision is the first guess, and both of a run's looks.
"""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import numpy as np
import psutil
from mlagents.torch_utils import torch

from benchmarks import synthetic
from benchmarks.direct import PROCESSES
from mlagents_transfer.methods.search.mappings import Mappings
from mlagents_transfer.methods.transfer import Transfer
from mlagents_transfer.scene.spec import Actions, SensorSpec, behavior_spec
from mlagents_transfer.sources.opening import open_source

_ACTIONS = Actions(2, (3, 3))
_AGENTS, _MESSAGES = 16, 100
# The source's sizes. The first sensor and the last each gain three values in the middle.
CASES = {"2,000 values": [2000], "4,000 values": [4000], "12 sensors": [20] * 12}


def _cost(sizes: list[int], trainer_type: str, folder: Path) -> tuple[float, float, bool]:
    torch.set_num_threads(1)
    rng = np.random.default_rng(0)
    scales = [10 ** rng.uniform(-1, 1, size) for size in sizes]
    old = [SensorSpec(f"S{index:02}", (size,), False) for index, size in enumerate(sizes)]
    keys = {"trainer_type": trainer_type, "hyperparameters": {"batch_size": 64, "buffer_size": 256}}
    trainer = synthetic.make_trainer(keys, behavior_spec(old, _ACTIONS), f"{folder}/Agent", False)
    for _ in range(24):
        trajectory = synthetic.trajectory(behavior_spec(old, _ACTIONS), 32, rng, 0)
        for obs in [*(step.obs for step in trajectory.steps), trajectory.next_obs]:
            obs[:] = [(rng.standard_normal(len(x)) * x).astype("f") for x in scales]
        synthetic.hand_over(trainer, trajectory)
        trainer.advance()
    trainer.save_model()
    for index in {0, len(sizes) - 1}:
        scales[index] = np.insert(scales[index], sizes[index] // 2, [30, 0, 30])
    new = [SensorSpec(sensor.name, (len(x),), False) for sensor, x in zip(old, scales, strict=True)]
    keys["trainer_type"] = "ppo_transfer"
    settings = synthetic.make_trainer(
        keys, behavior_spec(new, _ACTIONS), f"{folder}/New", False
    ).trainer_settings
    source = open_source(folder / "Agent/checkpoint.pt")

    def decide() -> bool:
        mappings = Mappings(Transfer.of(source, "Agent", behavior_spec(new, _ACTIONS), settings), [], 0)
        for _ in range(2):
            for _ in range(_MESSAGES):
                obs = [(rng.standard_normal((_AGENTS, len(x))) * x).astype("f") for x in scales]
                mappings.see(obs, [*map(str, range(_AGENTS))])
            best = mappings.transfer(int(mappings.look().costs.argmin())).mapping
        return best.links[0].columns == tuple(
            np.delete(np.arange(sizes[0] + 3), sizes[0] // 2 + np.arange(3))
        )

    process, start = psutil.Process(), time.process_time()
    before = peak = process.memory_info().rss
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(decide)
        while wait([job], 0.005).not_done:
            peak = max(peak, process.memory_info().rss)
    return time.process_time() - start, (peak - before) / 2**20, job.result()


def main() -> None:
    for name, sizes in CASES.items():
        for trainer_type in ("ppo", "ppo_transfer"):
            with tempfile.TemporaryDirectory() as folder, PROCESSES.Pool(1) as fresh:
                seconds, megabytes, is_right = fresh.apply(_cost, (sizes, trainer_type, Path(folder)))
            print(
                f"{name}, from {trainer_type}: {seconds:.1f} s, {megabytes:.0f} MB, right: {is_right}",
                flush=True,
            )


if __name__ == "__main__":
    main()
