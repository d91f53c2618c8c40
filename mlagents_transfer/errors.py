"""The one exception that stands for a user's mistake, and how a message shows a value."""

import io
import json
import re
import shlex
import sys
from collections.abc import Sequence
from typing import Any


class UserError(Exception):
    """Bad input. The message names the cause and the fix, and is shown without a traceback."""


def quoted(value: Any) -> str:
    """A value as it could be typed in a config."""
    return json.dumps(value, ensure_ascii=False, default=str, skipkeys=True)


def as_typed(word: Any) -> str:
    """One word of a command that is to be pasted into the user's shell."""
    text = str(word)
    if sys.platform != "win32":
        return shlex.quote(text)
    return text if re.fullmatch(r"[\w\\/:.-]+", text) else f'"{text}"'


def reason(error: Exception) -> str:
    """Why a stored structure could not be read."""
    return f"it lacks {error.args[0]}" if isinstance(error, KeyError) else str(error).rstrip(".")


def some_of(items: Sequence[Any], limit: int) -> str:
    """A list for a message, cut short if it is long."""
    return ", ".join(map(str, [*items[:limit], "..."] if len(items) > limit else items))


def print_any_text() -> None:
    """A Windows code page lacks most scripts, which must not make a name an error."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
