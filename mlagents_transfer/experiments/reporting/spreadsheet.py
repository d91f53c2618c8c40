"""results.csv: a row for each run. It is stored data: add columns at the end, and change none."""

import csv
import io
import os
import re
from pathlib import Path

from mlagents_transfer.experiments.reporting.summary import Summary

FORMAT = 1

_MEASURES = ["start_return", "mean_return", "final_return", "steps_to_threshold", "seconds_to_threshold"]
COLUMNS = [
    "format",
    "arm",
    "seed",
    "behavior",
    "status",
    "horizon",
    "threshold",
    "reached_threshold",
    *_MEASURES,
    "steps",
    "seconds",
    "gradient_steps",
    "earlier_failures",
    "run",
    "error",
]

# Without the byte order mark, Excel reads names in the system's own code page.
SIGNATURE = "\ufeffformat,arm,seed,"

# What a spreadsheet would take for a formula, a number, a date or a truth value.
_NOT_TEXT = re.compile(r"[\s=+\-@'].*|[\d\W]+|[\d.]+e[+-]?\d+|true|false", re.IGNORECASE | re.DOTALL)


def render(summary: Summary, out: Path) -> str:
    text = io.StringIO()
    # Quoted, so that a spreadsheet that splits at semicolons cannot start a cell inside a name.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    for arm in summary.arms.values():
        for run, measures in zip(arm.runs, arm.measures, strict=True):
            row = {
                "format": FORMAT,
                "arm": run.arm,
                "seed": run.seed,
                "behavior": run.behavior,
                "status": run.status,
                "horizon": summary.horizon,
                "threshold": summary.threshold,
                "reached_threshold": measures and int(measures.steps_to_threshold is not None),
                **{name: measures and getattr(measures, name) for name in _MEASURES},
                "steps": run.curve.total_steps,
                "seconds": run.curve.total_seconds,
                "gradient_steps": run.curve.gradient_steps,
                "earlier_failures": run.earlier_failures,
                "run": _relative(run.folder, out),
                "error": run.error,
            }
            writer.writerow(_cell(row[column]) for column in COLUMNS)
    return "\ufeff" + ",".join(COLUMNS) + "\r\n" + text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, float):
        return float(f"{value:.7g}")
    return f"'{value}" if isinstance(value, str) and _NOT_TEXT.fullmatch(value) else value


def _relative(folder: Path, out: Path) -> str:
    try:
        return Path(os.path.relpath(folder, out.resolve())).as_posix()
    except ValueError:  # They are on different drives.
        return folder.as_posix()
