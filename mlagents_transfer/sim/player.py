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
}


def build_scene(context: Context) -> Scene:
    name = context.scene or "3DBall"
    module = SCENES.get(name)
    if module is None:
        raise UnknownSceneError(f"There is no scene {name!r}. The scenes are {', '.join(SCENES)}.")
    if context.observation is not None:
        raise UserError(f"{name} has no --observation variants. Leave the flag out.")
    return importlib.import_module(f"mlagents_transfer.sim.scenes.{module}").build(name, context)


def main(argv: Sequence[str] | None = None) -> int:
    return serve(build_scene, argv)
