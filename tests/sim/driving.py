"""Ways to drive a scene in a test: in this process, or as a player behind the real `UnityEnvironment`."""

import contextlib
import inspect
import sys
import textwrap

from mlagents_envs.environment import UnityEnvironment

from mlagents_transfer.host import launch
from mlagents_transfer.sim.player import build_scene
from mlagents_transfer.sim.scene import Context


def make_scene(name, seed=0, agents=None, observation=None, **parameters):
    context = Context(name, agents, observation)
    context.rng.seed(seed)
    context.parameters.get = parameters.get
    return build_scene(context)


def first_returns(scene, policy):
    """The return of each agent's first episode. `policy` maps a list of reports to a list of actions."""
    reports = scene.reset()
    totals = {report.agent: 0.0 for report in reports}
    returns = []
    while totals:
        deciding = [report for report in reports if not report.done]
        actions = policy(deciding) if deciding else []
        reports = scene.step({report.agent: action for report, action in zip(deciding, actions, strict=True)})
        for report in reports:
            if report.agent in totals:
                totals[report.agent] += report.reward
                if report.done:
                    returns.append(totals.pop(report.agent))
    return returns


def write_player(folder, factory):
    """An executable player for the scene that `factory(context)` builds, from that function's source."""
    path = folder / factory.__name__
    path.write_text(
        f"#!{sys.executable}\n"
        "from mlagents_transfer.sim.connection import serve\n"
        "from mlagents_transfer.sim.scene import *\n"
        f"{textwrap.dedent(inspect.getsource(factory))}\n"
        f"raise SystemExit(serve({factory.__name__}))\n"
    )
    path.chmod(0o755)
    return str(path)


@contextlib.contextmanager
def connect(*args, player=None, **options):
    env = UnityEnvironment(
        player or launch.player_path(), base_port=launch.free_port(), additional_args=list(args), **options
    )
    with contextlib.closing(env):
        env.reset()
        yield env
