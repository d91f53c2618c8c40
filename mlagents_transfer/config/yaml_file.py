"""Read a YAML file without the silent misreadings of `yaml.safe_load`."""

import codecs
import re
from pathlib import Path
from typing import Any

import yaml

from mlagents_transfer.config.values import DOTTED_THOUSANDS
from mlagents_transfer.errors import UserError

MAX_BYTES = 1_000_000
MAX_VALUES = 100_000  # with aliases expanded

_STRING, _INT, _FLOAT, _NULL, _MERGE = (
    f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "null", "merge")
)
# Names and paths stay as typed: a run called 1.10 is not 1.1, nor a scene called No false.
_TEXT_KEYS = frozenset(
    {"behavior", "config", "demo_path", "env", "env_args", "env_path", "init_path", "initialize_from"}
    | {"name", "results_dir", "run_id", "scene", "source", "teacher_sensors", "transfer_path"}
    | {"old_tags", "new_tags", "unity_project", "old_unity_project", "pool", "opponents"}
)
_MAPS_TO_NAMES, _A_NAME = ("sensor_map", "tag_sources"), "a name"
# YAML 1.1 reads 010 as eight, 1:30 as ninety and 80.000 as eighty.
_SURPRISING_NUMBER = re.compile(rf"[-+]?0[\d_]+$|.*:|{DOTTED_THOUSANDS.pattern}$")


def read_text(path: str | Path) -> str:
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UserError(f"Cannot read the config {Path(path).absolute()}: {error.strerror}.") from None
    if len(data) > MAX_BYTES:
        raise UserError(f"{path} is larger than a config may be ({MAX_BYTES:,} bytes).")
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # what PowerShell's > writes
    try:
        return data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def read_config(path: str | Path) -> dict[str, Any]:
    config = parse_yaml(read_text(path), str(path))
    if not isinstance(config, dict):
        raise UserError(f"{path} holds no settings. A config starts with `behaviors:`.")
    return config


def parse_yaml(text: str, origin: str) -> Any:
    try:
        loader = yaml.SafeLoader(text)
        root = loader.get_single_node()
        if root is None:
            return None
        _review(root, origin)
        return loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        has_tab = "\t" in "".join(text.splitlines()[line : line + 1])
        hint = " Use spaces, not tabs." if has_tab else ""
        if "\xa0" in text:
            first = text[: text.index("\xa0")].count("\n") + 1
            hint += f" Line {first} has a non-breaking space, as text from a web page often does. Retype it."
        raise UserError(f"{origin}, line {line + 1}: {error.problem}.{hint}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise UserError(f"{origin} is not valid YAML: {error}") from None


def _review(root: yaml.Node, origin: str) -> None:
    """Refuse duplicate keys, and retag the scalars that must reach the caller as text."""
    pending = [(root, "")]
    for _ in range(MAX_VALUES):
        if not pending:
            return
        node, name = pending.pop()
        is_text = name in _TEXT_KEYS or name == _A_NAME
        if isinstance(node, yaml.SequenceNode):
            pending += [(item, name) for item in node.value]
        elif isinstance(node, yaml.MappingNode):
            lines: dict[str, int] = {}
            for key, value in node.value:
                line = key.start_mark.line + 1
                if not isinstance(key, yaml.ScalarNode):
                    raise UserError(f"{origin}, line {line}: a key must be a plain name.")
                if key.tag != _MERGE:
                    if key.value in lines:
                        raise UserError(
                            f"{origin} sets {key.value} twice, on lines {lines[key.value]} and {line}. "
                            "Remove one."
                        )
                    key.tag, lines[key.value] = _STRING, line
                pending.append((value, _A_NAME if name in _MAPS_TO_NAMES else key.value))
        elif (is_text and node.tag != _NULL) or (
            node.tag in (_INT, _FLOAT) and _SURPRISING_NUMBER.match(node.value)
        ):
            node.tag = _STRING
    raise UserError(f"{origin} holds more than {MAX_VALUES:,} values once its aliases are expanded.")
