"""report.html: one file with no script, which loads nothing."""

import base64
from typing import get_args

import jinja2

from mlagents_transfer.experiments.reporting import wording
from mlagents_transfer.experiments.reporting.plots import Axis, arm_style, curves_svg
from mlagents_transfer.experiments.reporting.summary import Summary

# The first bytes of every report, by which we know a file that we may replace.
SIGNATURE = '<!doctype html>\n<html lang="en" data-generator="mlagents-transfer">'

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__name__, "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)


def render(summary: Summary, headline: str | None = None) -> str:
    """A `headline` takes the place of the verdict."""
    axes = get_args(Axis) if summary.threshold is not None and summary.horizon else ()
    return _TEMPLATES.get_template("report.html.jinja").render(
        signature=SIGNATURE,
        summary=summary,
        behaviors=", ".join(dict.fromkeys(run.behavior for run in summary.runs if run.behavior)),
        horizon=f"{summary.horizon:,}",
        headline=headline or wording.headline(summary),
        evidence=wording.evidence(summary),
        notes=wording.notes(summary),
        plots={axis: base64.b64encode(curves_svg(summary, axis)).decode() for axis in axes},
        wording=wording,
        arm_style=arm_style,
    )
