"""The `mlagents-transfer-player` command: the scenes that it has, by name."""

import importlib
from collections.abc import Sequence

from mlagents_transfer.errors import UserError
from mlagents_transfer.sim.connection import UnknownSceneError, serve
from mlagents_transfer.sim.scene import Context, Scene

# Each scene's module, whose `build(name, context)` makes it. Only the one in use is imported.
SCENES = {
    "3DBall": "ball",
    "3DBallHard": "ball",
    "Visual3DBall": "ball",
    "Goal2D": "goal2d",
    "Goal2DDiscrete": "goal2d",
    "Forager": "forager",
    "Courier": "courier",
    "Dungeon": "teams",
    "Race": "teams",
    "Routes": "routes",
    "CartPole": "control",
    "CartPolePixels": "control",
    "Acrobot": "control",
    "AcrobotPixels": "control",
    "Hopper": "locomotion",
    "HopperSensors": "locomotion",
    "Walker2d": "locomotion",
    "Walker2dSensors": "locomotion",
    "CrawlerStatic": "locomotion",
    "CrawlerStaticTarget": "locomotion",
}

_FORAGERS = ("Forager", "Dungeon", "Race")
_WITH_EDITS = (*_FORAGERS, "Courier")
_WITH_VARIANTS = ("Courier", "Goal2D", "Goal2DDiscrete", *_FORAGERS, "Hopper", "Walker2d", "CrawlerStatic")
_WITH_TEACHER = (
    "Courier",
    "3DBallHard",
    "Visual3DBall",
    "Goal2D",
    "Goal2DDiscrete",
    *_FORAGERS,
    "CartPolePixels",
    "AcrobotPixels",
    "CrawlerStaticTarget",
)


def build_scene(context: Context) -> Scene:
    name = context.scene or "3DBall"
    module = "gym" if name.startswith("gym:") else SCENES.get(name)
    if module is None:
        raise UnknownSceneError(f"There is no scene {name!r}. The scenes are {', '.join(SCENES)} and gym:ID.")
    if context.observation is not None and not (name in _WITH_VARIANTS or module in ("gym", "control")):
        raise UserError(f"{name} has no --observation variants. Leave the flag out.")
    if context.teacher_sensor and name not in _WITH_TEACHER:
        raise UserError(
            f"{name} has no source whose sensor it lacks. --teacher-sensor is for {', '.join(_WITH_TEACHER)}."
        )
    if context.edits and name not in _WITH_EDITS:
        raise UserError(f"{name} has no edits. --edit is for {', '.join(_WITH_EDITS)}.")
    return importlib.import_module(f"mlagents_transfer.sim.scenes.{module}").build(name, context)


def main(argv: Sequence[str] | None = None) -> int:
    return serve(build_scene, argv)
