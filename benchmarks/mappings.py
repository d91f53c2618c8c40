"""Does a run find a random edit, and say truly how sure it is? python -m benchmarks.mappings [PATTERN ...]

The source plays as under `preview`, until the mapping is settled. Rows are named as in
'insert/Courier-stock-raw-strong'. Where the trainer is 'onnx', the source is a stock run's export alone.
"""

import argparse
import fnmatch
import itertools
import random
import shutil
import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from mlagents.torch_utils import torch

from benchmarks.direct import DirectScene
from benchmarks.random_edits import KINDS, Edit, EditedVector
from benchmarks.sources import Old
from mlagents_transfer.commands.rehearsal import Rehearsal
from mlagents_transfer.config.run_options import parse_options
from mlagents_transfer.methods.search.distances import distances_of
from mlagents_transfer.methods.transfer import Transfer
from mlagents_transfer.scene.guesses import Guess
from mlagents_transfer.scene.look import Look
from mlagents_transfer.scene.origins import write_origins
from mlagents_transfer.scene.spec import actions_of, behavior_spec, sensors_of
from mlagents_transfer.sources.opening import open_source
from mlagents_transfer.sources.paths import find_checkpoint
from mlagents_transfer.supervision.candidates import ALIKE, Certainty
from mlagents_transfer.supervision.commands import NO_CURRICULUM

_MAX_STEPS = 48_000
_EPISODES = 16


class Result(NamedTuple):
    certainty: Certainty | None
    is_exact: bool
    distance: float  # of its actions from those under the true mapping
    steps: int  # until it had its last mapping, or its last trial
    trial_steps: int
    log: list[str]


def _stated(kind: str, edit: Edit, rng: random.Random) -> dict[str, Any]:
    added = [place for place, origin in enumerate(edit.origins) if origin is None]
    if kind == "miscounted":
        shift = 1 if added[0] == 0 else -1 if added[-1] == len(edit.origins) - 1 else rng.choice([-1, 1])
        added = [place + shift for place in added]
    return {"VectorSensor": {"new_columns": added}} if kind in ("stated", "miscounted") else {}


def _true_guess(transfer: Transfer, edit: Edit) -> Guess:
    scales = {str(place): 1 / edit.factors[old] for place, old in enumerate(edit.origins) if old is not None}
    entry = {
        "source_columns": write_origins(edit.origins),
        "scales": {k: x for k, x in scales.items() if x != 1},
    }
    entries: list[dict[str, Any]] = [{"source": f"obs_{index}"} for index in range(len(transfer.scene))]
    entries[-1] |= entry
    return Guess(0.0, {f"obs_{index}": item for index, item in enumerate(entries)}, {})


def trial(kind: str, old: Old, path: Path, seed: int) -> Result:
    torch.set_num_threads(1)
    rng, scene = random.Random(f"{kind} {old.name} {seed}"), DirectScene(old.env_args, seed)
    ((name, (decisions, ended)),) = scene.reset().items()
    *others, own = sensors_of(scene.specs[name])
    edit = Edit.draw(kind, own.columns, rng)
    editor, width = EditedVector(edit, seed), len(edit.origins)
    editor.apply(decisions, ended)
    sensors = [*others, replace(own, name=f"VectorSensor_size{width}", shape=(width,))]
    config = old.config()
    config["behaviors"][old.behavior]["hyperparameters"]["sensor_map"] = _stated(kind, edit, rng)
    settings = parse_options(config).behaviors[old.behavior]
    spec = behavior_spec(sensors, actions_of(scene.specs[name]))
    transfer = Transfer.of(open_source(path), old.behavior, spec, settings, decisions.obs)
    log: list[str] = []
    rehearsal = Rehearsal(transfer, [], NO_CURRICULUM, (_EPISODES, _MAX_STEPS), seed, log.append)
    look, steps, state = Look(sensors), 0, (transfer, 0)
    while not rehearsal.review() and rehearsal.check.search is not None:
        look.add(decisions.obs, [])
        decisions, ended = scene.step({name: rehearsal(decisions, ended)})[name]
        editor.apply(decisions, ended)
        if state[0] is not rehearsal.transfer or state[1] != rehearsal.skipped_steps:
            steps, state = rehearsal.steps, (rehearsal.transfer, rehearsal.skipped_steps)
    found, true = rehearsal.transfer.mapping, transfer.through(_true_guess(transfer, edit)).mapping
    distance = distances_of(transfer.mapped_source, [found, true], look.probes())[0, 1]
    outcome = rehearsal.check.outcome
    log.append(f"truth: {true.changes()}, distance {distance:.2f}, {outcome}")
    return Result(outcome and outcome.certainty, found.key == true.key, distance, steps, state[1], log)


def _summary(results: list[Result]) -> dict[str, Any]:
    def count(certainty: Certainty) -> int:
        return sum(result.certainty is certainty for result in results)

    return {
        "runs": len(results),
        "exact": sum(result.is_exact for result in results),
        "act as true": sum(result.distance <= ALIKE for result in results),
        "median steps": round(statistics.median(result.steps for result in results)),
        "searched": sum(result.trial_steps > 0 for result in results),
        **{certainty.value: count(certainty) for certainty in Certainty},
        "known but wrong": sum(r.certainty is Certainty.KNOWN and not r.is_exact for r in results),
        "alike but not": sum(r.certainty is Certainty.ALIKE and r.distance > 2 * ALIKE for r in results),
    }


def _source(old: Old, out: Path, folder: Path) -> Path:
    if old.trainer != "onnx":
        return find_checkpoint(str(old.trained(out)), old.behavior)
    return Path(shutil.copy(old._replace(trainer="stock").trained(out) / f"{old.behavior}.onnx", folder))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], metavar="PATTERN")
    parser.add_argument("--edits", type=int, default=10, help="in each row")
    parser.add_argument("--first-seed", type=int, default=100, help="tuning used those below 100")
    parser.add_argument("--out", type=Path, default=Path("results/benchmarks/mappings"))
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--logs", action="store_true", help="print those of the runs that went wrong")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    kinds = (
        ("Courier", "Forager", "Crowd"),
        ("stock", "ours", "onnx"),
        ("raw", "normalized"),
        ("strong", "weak"),
    )
    olds = [old for old in itertools.starmap(Old, itertools.product(*kinds)) if old[::3] != ("Crowd", "weak")]
    with ProcessPoolExecutor(args.jobs) as pool, tempfile.TemporaryDirectory() as folder:
        for kind, old in itertools.product(KINDS, olds):
            name = f"{kind}/{old.name}"
            if not any(fnmatch.fnmatch(name, pattern) for pattern in args.patterns):
                continue
            path, seeds = (
                _source(old, args.out.absolute(), Path(folder)),
                np.arange(args.edits) + args.first_seed,
            )
            jobs = [pool.submit(trial, kind, old, path, seed) for seed in seeds.tolist()]
            results = [job.result() for job in jobs]
            print(f"{name}: {', '.join(f'{key} {x}' for key, x in _summary(results).items())}", flush=True)
            for result in results if args.logs else ():
                if result.distance > ALIKE or (result.certainty is Certainty.KNOWN and not result.is_exact):
                    print(*result.log, "", sep="\n", flush=True)


if __name__ == "__main__":
    main()
