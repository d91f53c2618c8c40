"""Choose how to transfer, from the source's sensors and the scene's, and say why."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

from mlagents.trainers.settings import TrainerSettings

from mlagents_transfer.checkpoint.fit import comparable, layout_problems, refuse_unfit, scene_problems
from mlagents_transfer.checkpoint.manifest import Manifest
from mlagents_transfer.config.plan import freezes_a_graft, plan_with
from mlagents_transfer.config.settings import Method
from mlagents_transfer.errors import UserError
from mlagents_transfer.methods.graft.method import graft_problems
from mlagents_transfer.scene.matching import Link, label, listed, match
from mlagents_transfer.scene.spec import Actions, Sensor
from mlagents_transfer.sources.source import Source


@dataclass(frozen=True)
class Choice:
    method: Method
    source: Source
    links: dict[int, Link]  # to the scene's sensors when teaching, and otherwise to the agent's
    table: list[str]


def choose(
    asked: Method,
    source: Source,
    agent: Manifest,
    scene: Sequence[Sensor],
    hidden: list[int],
    settings: TrainerSettings,
) -> Choice:
    """`agent` has the scene's sensors less the `hidden` ones, which are for a teacher."""
    if not source.sensors:
        raise UserError(
            f"{agent.behavior} cannot start from {source.path}: its weights do not fit the scene's sensors "
            f"[{listed(scene)}], and no .onnx file beside it tells which it had. Put that run's export "
            "beside it. To make one, start a short run from it in the old scene, and use that run as the "
            "source."
        )
    if asked is Method.REGULARIZE:
        _require_models(source, agent, settings)
        return Choice(asked, source, {}, ["method: regularize, as the config asks"])
    frozen = freezes_a_graft(settings.hyperparameters)
    if asked is Method.GRAFT or frozen:
        scene, hidden = agent.sensors, []
    source = _split_inputs(_split_options(source, agent), scene, hidden)
    sensor_map = settings.hyperparameters.sensor_map or {}
    links = {} if asked is Method.ALIGN else match(source.sensors, scene, sensor_map, hidden)
    source = source.with_goals({old: scene[link.sensor].is_goal for old, link in links.items()})
    if asked is Method.AUTO and hidden:
        asked = Method.TEACH
    obstacles: dict[Method, str] = {}
    automatic = [Method.GRAFT, Method.REGULARIZE] if frozen else list(_REASONS)
    for method in automatic if asked is Method.AUTO else [asked]:
        if problems := _problems(method, source, agent, links, settings):
            obstacles[method] = "; ".join(problems)
            continue
        table = [
            *_sensor_table(source, scene, hidden, links),
            f"method: {method.value}, {'as the config asks' if asked is method else _REASONS[method]}",
            *(f"not {other.value}: {why}" for other, why in obstacles.items()),
        ]
        return Choice(method, source, links, table)
    lines = "".join(f"\n  {method.value}: {why}." for method, why in obstacles.items())
    if asked is not Method.ALIGN and len(links) < len(source.sensors):
        lines += (
            f"\nThe source has {listed(source.sensors)}, and the scene has {listed(scene)}. Name a renamed "
            "sensor in sensor_map, or put the old sensor back while training and list it in teacher_sensors."
        )
    raise UserError(f"{agent.behavior} cannot start from {source.path}:{lines}")


# In the order in which `auto` tries them.
_REASONS = {
    Method.GRAFT: "since all of the source's inputs are still there",
    Method.TEACH: "since the source can still see, but its network does not fit",
    Method.ALIGN: "since the source has lost inputs, but its actions are the same",
    Method.REGULARIZE: "since only the source's latent models fit",
}


def _problems(
    method: Method, source: Source, agent: Manifest, links: dict[int, Link], settings: TrainerSettings
) -> list[str]:
    if method is Method.REGULARIZE:
        try:
            _require_models(source, agent, settings)
        except UserError as error:
            return [str(error).replace("\n", "\n  ").rstrip(".")]
        return []
    if method is Method.ALIGN and (problem := source.why_no_sample()):
        return [problem]
    if method is Method.ALIGN and settings.self_play:
        return ["under self_play, a trial's return does not show how good the agent is"]
    missing = [label(source.sensors, index) for index in range(len(source.sensors)) if index not in links]
    if missing and method is not Method.ALIGN:
        return [f"the scene lacks the source's {', '.join(missing)}"]
    if method is Method.GRAFT:
        return graft_problems(source, agent, links)
    if source.actions != agent.actions:
        return [f"the actions are {source.actions} there and {agent.actions} here"]
    return []


def _require_models(source: Source, agent: Manifest, settings: TrainerSettings) -> None:
    parts = plan_with(Method.REGULARIZE, settings, agent.behavior).loaded
    source = source.with_goals({index: sensor.is_goal for index, sensor in enumerate(agent.sensors)})
    theirs = comparable(source.with_parts(parts, agent.behavior).manifest, agent.layout)
    refuse_unfit(
        source.path,
        agent.behavior,
        layout_problems(theirs.layout, agent.layout, parts) + scene_problems(theirs, agent, parts),
    )


def _split_options(source: Source, agent: Manifest) -> Source:
    """An old model records only how many options it has in all."""
    as_old = Actions(agent.actions.continuous, (sum(agent.actions.branches),))
    old = source.checkpoint is None and source.export is not None and source.export.old_format
    return dataclasses.replace(source, actions=agent.actions) if old and source.actions == as_old else source


def _split_inputs(source: Source, scene: Sequence[Sensor], hidden: list[int]) -> Source:
    """An old model takes all vector sensors as one input. Cut that up, if the scene's add up to it."""
    if source.checkpoint is None and source.export is not None and source.export.old_format:
        for indices in (hidden, range(len(scene))):
            vectors = [Sensor("", scene[i].shape, False) for i in indices if len(scene[i].shape) == 1]
            if (sum(sensor.shape[0] for sensor in vectors),) == source.sensors[-1].shape:
                return dataclasses.replace(source, sensors=(*source.sensors[:-1], *vectors))
    return source


def _sensor_table(
    source: Source, scene: Sequence[Sensor], hidden: list[int], links: dict[int, Link]
) -> list[str]:
    origins = dict.fromkeys(range(len(scene)), "new")
    for old, link in links.items():
        added = scene[link.sensor].shape[0] - len(link.columns)
        growth = f", and {added} new columns" if added > 0 else ""
        origins[link.sensor] = f"the source's {label(source.sensors, old)}{growth}"
    width = max(len(str(sensor)) for sensor in scene)
    return [
        f"{sensor!s:<{width}}  {origins[i]}{', for the teacher only' * (i in hidden)}"
        for i, sensor in enumerate(scene)
    ]
