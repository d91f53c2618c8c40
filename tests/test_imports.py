"""Imports run one way, layers know only each other's interfaces, and one module patches ML-Agents."""

import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "mlagents_transfer"
LAYERS = "errors returns supervision config scene model checkpoint sources project algorithms methods novelty"
LAYERS += " challengers trainers host experiments commands"


def imported(path):
    """Dotted names, without this package's own in front."""
    names = set()
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            names |= {f"{node.module}.{alias.name}" for alias in node.names}
    return {name.removeprefix("mlagents_transfer.") for name in names}


def importers(folder, *banned):
    files = list((PACKAGE / folder).rglob("*.py"))
    assert files
    prefixes = tuple(f"{name}." for name in banned)
    return [path.name for path in files if any(f"{name}.".startswith(prefixes) for name in imported(path))]


@pytest.mark.parametrize("layer", LAYERS.split()[1:])
def test_no_layer_imports_a_later_one(layer):
    assert importers(layer, *LAYERS.partition(layer)[2].split(), "sim") == []


def test_the_player_needs_no_trainer_and_a_mapping_no_torch():
    assert importers("sim", *LAYERS.split()[1:], "torch", "mlagents") == []
    assert importers("scene", "torch", "mlagents.torch_utils") == []


@pytest.mark.parametrize("layer", ["returns", "supervision"])
def test_decisions_need_neither_torch_nor_ml_agents(layer):
    assert importers(layer, "torch", "mlagents", "mlagents_envs") == []


def test_trainers_know_no_method_and_methods_no_algorithm():
    methods = [f"methods.{name}" for name in ("graft", "teach", "align", "regularize")]
    assert importers("trainers", *methods) == []
    assert (
        importers("methods", "algorithms.ppo", "algorithms.sac", "config.settings.PPO", "config.settings.SAC")
        == []
    )


def test_the_product_uses_no_mock():
    assert importers("", "unittest") == []


def patches(source):
    """What the code writes to in ML-Agents' modules and classes, through imports or plain aliases of them."""
    nodes, theirs = list(ast.walk(ast.parse(source))), set()

    def is_theirs(node):
        match node:
            case (
                ast.Attribute(inner)
                | ast.Subscript(inner)
                | ast.Call(ast.Name("vars" | "getattr"), [inner, *_])
            ):
                return is_theirs(inner)
        return isinstance(node, ast.Name) and node.id in theirs

    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                origin = getattr(node, "module", None) or alias.name
                if origin.partition(".")[0] in ("mlagents", "mlagents_envs"):
                    theirs.add(alias.asname or alias.name.partition(".")[0])
    for node in nodes:
        if isinstance(node, ast.Assign) and is_theirs(node.value):
            theirs |= {target.id for target in node.targets if isinstance(target, ast.Name)}
    written = []
    for node in nodes:
        match node:
            case ast.Attribute(ctx=ast.Store() | ast.Del()) | ast.Subscript(ctx=ast.Store() | ast.Del()):
                written.append(node)
            case ast.Call(ast.Name("setattr" | "delattr"), [target, *_]) | ast.Call(
                ast.Attribute(target, "update")
            ):
                written.append(target)
    return {ast.unparse(node) for node in written if is_theirs(node)}


@pytest.mark.parametrize(
    ("code", "found"),
    [
        ("learn.main = ours", True),
        ("mlagents_envs.timers.Timer.stop = ours", True),
        ("old, Base.advance = Base.advance, ours", True),
        ("Base.count += 1", True),
        ("del Base.advance", True),
        ("setattr(learn, name, ours)", True),
        ("vars(learn).update(main=ours)", True),
        ("learn.__dict__['main'] = ours", True),
        ("module = learn; module.main = ours", True),
        ("trainer = Base(); trainer.seed = learn.seed", False),
    ],
)
def test_a_patch_is_seen_however_it_is_written(code, found):
    imports = """
import mlagents_envs.timers
from mlagents.trainers import learn
from mlagents.trainers.trainer import Trainer as Base
"""
    assert bool(patches(imports + code)) == found


def test_only_the_plugin_patches():
    found = {
        path.relative_to(PACKAGE).as_posix(): names
        for path in PACKAGE.rglob("*.py")
        if (names := patches(path.read_text()))
    }
    assert "learn.run_training" in found.pop("host/plugin.py")
    # Stock keeps a run's default_settings there. Parsing another config sets them aside, and puts them back.
    assert found == {"config/run_options.py": {"TrainerSettings.default_override"}}
