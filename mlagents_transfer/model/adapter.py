"""An exported model with a mapping built around it, so that it reads and acts in an edited scene."""

import itertools
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from mlagents_transfer.model.graph_builder import Graph
from mlagents_transfer.model.unity_model import FORMAT, INNER, UnityModel, drop_unmade_outputs
from mlagents_transfer.scene.link import Link
from mlagents_transfer.scene.mapping import SceneMapping
from mlagents_transfer.scene.origins import LOST, places_of

_KINDS = ("", "deterministic_")


def adapted(model: bytes, mapping: SceneMapping) -> bytes:
    """New continuous actions are 0, and a new branch takes the first option that is allowed."""
    old, proto = UnityModel("The source", data=model), onnx.load_from_string(model)
    drop_unmade_outputs(proto.graph)
    graph, scene = Graph(), mapping.actions.scene
    obs = [graph.input(f"obs_{index}", sensor.shape) for index, sensor in enumerate(mapping.scene)]
    # One 0 for each agent. It also makes each sensor count as used.
    flat = graph.node("Concat", *(graph.node("Flatten", values, axis=1) for values in obs), axis=1)
    zero = graph.node("MatMul", graph.columns(flat, [0]), np.zeros((1, 1)))
    feed = _named(
        graph, old, mapping, [_source_obs(graph, mapping, i, obs, zero) for i in range(len(mapping.source))]
    )
    allowed = graph.input("action_masks", [sum(scene.branches)]) if scene.branches else zero
    if mapping.actions.source.branches:
        feed["action_masks"] = _source_mask(graph, mapping, allowed)
    if old.memory_size:
        feed["recurrent_in"] = graph.input("recurrent_in", [1, old.memory_size])
    graph.embed(proto.graph, feed)

    graph.constant_output("version_number", [FORMAT])
    graph.constant_output("memory_size", [old.memory_size])
    if scene.continuous:
        _continuous_outputs(graph, old, mapping, zero)
    if scene.branches:
        _discrete_outputs(graph, old, mapping, allowed)
    if old.memory_size:
        graph.output("recurrent_out", f"{INNER}recurrent_out", [1, old.memory_size])
    result = helper.make_model(
        graph.proto, opset_imports=proto.opset_import, ir_version=max(proto.ir_version, 4)
    )
    result.producer_name = "mlagents-transfer"
    return result.SerializeToString()


def _source_obs(graph: Graph, mapping: SceneMapping, old: int, obs: list[str], zero: str) -> str:
    """As `SceneMapping.source_obs` computes it."""
    shape, link = mapping.source[old].shape, mapping.links.get(old)
    if link is None:
        column = graph.node("Reshape", zero, np.array([-1, *[1] * len(shape)]))
        values = graph.node("Add", column, np.zeros((1, *shape)))
    else:
        values = _through(graph, link, obs[link.sensor], mapping.scene[link.sensor].shape, shape)
    if old not in mapping.estimates:
        return values
    (weights, offsets), lost = mapping.estimates[old], mapping.lost_columns(old)
    estimates = graph.node("Add", graph.node("MatMul", values, weights), offsets)
    order = np.arange(shape[0])
    order[lost] = shape[0] + np.arange(len(lost))
    return graph.columns(graph.node("Concat", values, estimates, axis=1), order.tolist())


def _through(graph: Graph, link: Link, values: str, now: tuple[int, ...], before: tuple[int, ...]) -> str:
    if link.greyed:
        frames = graph.node("Reshape", values, np.array([-1, now[0] // 3, 3, now[1] * now[2]]))
        grey = graph.node("ReduceMean", frames, axes=[2], keepdims=0)
        values = graph.node("Reshape", grey, np.array([-1, now[0] // 3, *now[1:]]))
    factors, offsets = link.factors_and_offsets()
    factors[link.lost] = 0
    spread = (-1, 1, 1) if len(before) == 3 else (-1,)
    sent, values = values, graph.columns(values, link.columns, axis=2 if len(before) == 2 else 1)
    values = graph.node("Add", graph.node("Mul", values, factors.reshape(spread)), offsets.reshape(spread))
    for places in link.merged:
        is_read = np.not_equal(places, LOST).astype(float).reshape(spread)
        values = graph.node("Add", values, graph.node("Mul", graph.columns(sent, places), is_read))
    if link.reach != 1:
        values = _with_old_length(graph, link, values)
    if len(before) == 2 and before[0] != now[0]:  # unused rows are zeros
        rows = graph.columns(values, [row if row < now[0] else LOST for row in range(before[0])])
        return graph.node("Mul", rows, (np.arange(before[0])[:, None] < now[0]).astype(float))
    if len(before) == 3 and before[1:] != now[1:]:
        for axis in (2, 1):
            resampled = graph.node("MatMul", values, link.resampling(now[axis], before[axis]).T)
            values = graph.node("Transpose", resampled, perm=[0, 1, 3, 2])
    return values


def _with_old_length(graph: Graph, link: Link, values: str) -> str:
    """As `with_old_length` computes it."""
    within = np.arange(len(link.columns)) % link.block
    distances = np.arange(len(link.columns)) - within + link.block - 1
    values = graph.node("Mul", values, np.where(within == link.block - 1, link.reach, 1.0))
    is_beyond = graph.node("Greater", graph.columns(values, distances.tolist()), np.ones(1))
    has_missed = graph.node("Greater", graph.columns(values, (distances - 1).tolist()), np.full(1, 0.5))
    miss = (within >= link.block - 2).astype(float)
    return graph.node("Where", graph.node("Or", is_beyond, has_missed), miss, values)


def _named(graph: Graph, old: UnityModel, mapping: SceneMapping, obs: list[str]) -> dict[str, str]:
    groups = old.sensor_inputs([len(sensor.shape) for sensor in mapping.source])
    return {name: graph.node("Concat", *(obs[i] for i in group), axis=1) for name, group in groups.items()}


def _source_mask(graph: Graph, mapping: SceneMapping, allowed: str) -> str:
    """As `ActionMapping.source_mask` computes it."""
    source = mapping.actions.source
    places = mapping.actions.places()[source.continuous :]
    mask = graph.node("Mul", graph.columns(allowed, places), (np.array(places) != LOST).astype(float))
    branch_of = np.repeat(np.arange(len(source.branches)), source.branches)
    left = graph.node("MatMul", mask, (branch_of[:, None] == branch_of).astype(float))
    return graph.node("Add", mask, graph.node("Relu", graph.node("Sub", np.ones(1), left)))


def _continuous_outputs(graph: Graph, old: UnityModel, mapping: SceneMapping, zero: str) -> None:
    origins, count = mapping.actions.continuous, mapping.actions.source.continuous
    for kind in _KINDS:
        own = [_old_output(old, kind, "continuous_actions")] if count else []
        padded = graph.node("Concat", *own, zero, axis=1)
        values = graph.columns(padded, [count if origin is None else origin for origin in origins])
        graph.output(f"{kind}continuous_actions", values, [len(origins)])
    graph.constant_output("continuous_action_output_shape", [len(origins)])


def _discrete_outputs(graph: Graph, old: UnityModel, mapping: SceneMapping, allowed: str) -> None:
    """As `ActionMapping.scene_discrete` chooses them."""
    actions = mapping.actions
    starts = [0, *itertools.accumulate(actions.scene.branches)]
    for kind in _KINDS:
        chosen = []
        for index, (origin, size) in enumerate(zip(actions.branches, actions.scene.branches, strict=True)):
            scores: Any = np.linspace(1, 0.5, size)
            if origin is not None:
                places = np.array(places_of(actions.options[index], actions.source.branches[origin]))
                table = scores + (places[:, None] == np.arange(size))
                scores = graph.node("Gather", table, _old_choice(graph, old, mapping, kind, origin), axis=0)
            mask = graph.columns(allowed, range(starts[index], starts[index + 1]))
            chosen.append(graph.node("ArgMax", graph.node("Mul", mask, scores), axis=1, keepdims=1))
        values = graph.node("Concat", *chosen, axis=1)
        graph.output(f"{kind}discrete_actions", values, [len(chosen)], TensorProto.INT64)
    graph.constant_output("discrete_action_output_shape", [actions.scene.branches])


def _old_choice(graph: Graph, old: UnityModel, mapping: SceneMapping, kind: str, branch: int) -> str:
    """One number for each agent. Format 2 gives each option's log probability, and leaves the choice open."""
    values = _old_output(old, kind, "discrete_actions")
    if old.version == 2:
        starts = [0, *itertools.accumulate(mapping.actions.source.branches)]
        logits, branch = graph.columns(values, range(starts[branch], starts[branch + 1])), 0
        values = graph.node("ArgMax", logits, axis=1) if kind else graph.node("Multinomial", logits)
    return graph.node("Gather", values, np.array(branch), axis=1)


def _old_output(old: UnityModel, kind: str, name: str) -> str:
    """An older model only samples."""
    return INNER + (kind + name if kind + name in old.outputs else name)
