"""Edits that only a Unity project's files show: python -m benchmarks.projects [EDIT ... | large]

A stock run's project is committed to git, and then edited. Each figure is the first summary's share of what
the source earns in its own scene, over the same seeds. `large` times the reading of a large project.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

from benchmarks import unity_files
from benchmarks.sources import Old, train
from mlagents_transfer.project.project import Wanted
from mlagents_transfer.project.setups import read_setups
from mlagents_transfer.scene.spec import Actions, SensorSpec
from mlagents_transfer.sources.events import read_points, start_time
from mlagents_transfer.sources.level import REWARD

EDITS = ["reorder-tags", "wider-rays", "longer-rays", "shorter-rays"]
_STEPS = 6400  # 64 episodes
_ASSETS, _SCENE_BYTES, _AGENTS = 10_000, 100 * 10**6, 256


def _first_returns(old: Old, edits: list[str], has_project: bool, seeds: range, out: Path) -> list[float]:
    source, returns = old.trained(out), []
    with tempfile.TemporaryDirectory() as folder:
        project = unity_files.write_project(Path(folder))
        unity_files.commit(project, start_time(source / old.behavior) - 60)
        unity_files.write_project(project, *edits)
        config = old.config()
        section = config["behaviors"][old.behavior]
        section |= {"max_steps": _STEPS + 1, "summary_freq": _STEPS}
        section["hyperparameters"] |= {"unity_project": folder if has_project else "none"}
        for seed in seeds:
            run = out / "-".join([old.name, *edits, "project" if has_project else "alone", str(seed)])
            scene = [*old.env_args[1:], *(word for edit in edits for word in ("--edit", edit))]
            train(run, config, seed, scene, [f"--initialize-from={source}"])
            returns.append(
                next(x.scalars[REWARD] for x in read_points(run / old.behavior) if REWARD in x.scalars)
            )
    return returns


def _time_large_project() -> float:
    """With the old settings from git, as for a stock source."""
    with tempfile.TemporaryDirectory() as folder:
        project, numbers = unity_files.write_project(Path(folder)), range(10**4, 10**9, 4)
        prop = "  m_LocalPosition: {x: 0, y: 0, z: 0}\n" * 20
        for number in range(_ASSETS):
            path = project / f"Assets/Props{number % 100}/{number}.prefab"
            unity_files.write_asset(path, unity_files.game_object(4) + prop * 5, f"{number:032x}")
        props = (
            unity_files.game_object(number) + prop for number in numbers[: _SCENE_BYTES // len(prop) * 5 // 6]
        )
        agents = (unity_files.instance(number) for number in numbers[-_AGENTS:])
        scene = "".join([*props, *agents])
        unity_files.write_asset(project / "Assets/Field.unity", scene, "5c" * 16)
        unity_files.commit(project, time.time() - 120)
        sensors = [SensorSpec("", (35,), False), SensorSpec("", (6,), False)]
        wanted, began = Wanted("Forager", sensors, Actions(0, (3, 2, 3))), time.perf_counter()
        keys = SimpleNamespace(unity_project=folder, old_unity_project=None)
        assert len(scene) >= _SCENE_BYTES and read_setups(keys, wanted, wanted, time=time.time() - 60).before
        return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("edits", nargs="*", default=[*EDITS, "large"])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--out", type=Path, default=Path("results/benchmarks/mappings"))
    args = parser.parse_args()
    out, seeds = args.out.absolute(), range(21, 21 + args.seeds)
    out.mkdir(parents=True, exist_ok=True)
    edits = [edit for edit in args.edits if edit != "large"]
    for old in [Old("Forager", "stock", kind, "strong") for kind in ("normalized", "raw")] if edits else ():
        before = statistics.fmean(_first_returns(old, [], True, seeds, out))
        print(f"{old.name} earns {before:.2f}")
        for edit in edits:
            shares = (
                statistics.fmean(_first_returns(old, [edit], x, seeds, out)) / before for x in (True, False)
            )
            print("  {}: {:.0%} with the project, {:.0%} without".format(edit, *shares), flush=True)
    if "large" in args.edits:
        print(f"{_ASSETS:,} prefabs and a scene of {_SCENE_BYTES // 10**6} MB: {_time_large_project():.1f} s")


if __name__ == "__main__":
    main()
