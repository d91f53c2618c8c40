"""Does a self-play run keep its skill over edits, and build on it? python -m benchmarks.self_play

The source is stock's poca in the Race scene. Each target has a new tag, a new option and one more teammate.
"""

import argparse
import re
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import yaml

from benchmarks import direct
from benchmarks.tasks.task import FIVE, ONE, SHIPPED
from benchmarks.tasks.teams import TEAM_EDITS
from mlagents_transfer.host.launch import PLAYER

_MATCH = re.compile(r"wins (\d+)% of (\d+) decided games against its source")
_LATE_MATCHES = 2


def _train(run: Path, trainer: str, seed: int, flags: list[str], edits: str = "") -> str:
    """Returns its log. A finished run is not trained again."""
    config, log = yaml.safe_load((SHIPPED / "poca_transfer/Race.yaml").read_text()), Path(f"{run}.log")
    if not (run / "Race.onnx").exists():
        config["behaviors"]["Race"]["trainer_type"] = trainer
        Path(f"{run}.yaml").write_text(yaml.safe_dump(config))
        arguments = [f"{run}.yaml", "--force", f"--results-dir={run.parent}", f"--run-id={run.name}", *flags]
        player = [f"--seed={seed}", f"--env={PLAYER}", "--env-args", "--scene", "Race", *edits.split()]
        if direct.run(arguments + player, log):
            sys.exit(f"{run} failed: see {log}.")
    return log.read_text(encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("results/benchmarks/self-play"))
    parser.add_argument("--jobs", type=int, default=2)
    args = parser.parse_args()
    out = args.out.absolute()
    out.mkdir(parents=True, exist_ok=True)
    _train(out / "source", "poca", ONE[0], [])

    def target(seed: int) -> tuple[float, float]:
        log = _train(out / f"target-{seed}", "poca_transfer", seed, ["--initialize-from=source"], TEAM_EDITS)
        rates = [int(rate) for rate, _ in _MATCH.findall(log)]
        print(f"seed {seed}: wins {rates} in each match; warned: {'did not arrive' in log}", flush=True)
        return rates[0], statistics.fmean(rates[-_LATE_MATCHES:])

    with ThreadPoolExecutor(args.jobs) as pool:
        first, last = map(statistics.fmean, zip(*pool.map(target, FIVE), strict=True))
    print(f"Against the source: {first:.0f}% of decided games at the start, and {last:.0f}% at the end.")


if __name__ == "__main__":
    main()
