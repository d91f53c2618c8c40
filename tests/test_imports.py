"""Imports run one way, and only plugin.py patches ML-Agents."""

import re
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "mlagents_transfer"
LAYERS = ["config", "model", "align", "transfer", "trainers", "experiments", "commands"]


def imported(path):
    return set(re.findall(r"from mlagents_transfer\.(\w+)", path.read_text()))


def test_no_layer_imports_a_later_one():
    for index, layer in enumerate(LAYERS):
        for path in (PACKAGE / layer).rglob("*.py"):
            assert not imported(path) & {*LAYERS[index + 1 :], "plugin", "sim"}, path


def test_the_player_needs_no_trainer():
    assert set().union(*map(imported, (PACKAGE / "sim").rglob("*.py"))) == {"sim", "errors"}


def test_only_the_plugin_patches():
    patching = re.compile(
        r"mock import|^\s*(learn|settings|RunOptions)\.(run_training|load_config|from_dict) =",
        re.MULTILINE,
    )
    assert [path.name for path in PACKAGE.rglob("*.py") if patching.search(path.read_text())] == ["plugin.py"]
