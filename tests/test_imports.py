"""Imports run one way, and trainers, methods and algorithms know only each other's interfaces."""

import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "mlagents_transfer"
LAYERS = "errors config scene model checkpoint sources algorithms methods trainers host experiments commands"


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


def test_trainers_know_no_method_and_methods_no_algorithm():
    methods = [f"methods.{name}" for name in ("graft", "teach", "align", "regularize")]
    assert importers("trainers", *methods) == []
    assert (
        importers("methods", "algorithms.ppo", "algorithms.sac", "config.settings.PPO", "config.settings.SAC")
        == []
    )


def test_the_product_uses_no_mock():
    assert importers("", "unittest") == []
