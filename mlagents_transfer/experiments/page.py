"""report.html: one file with no script, which loads nothing."""

import base64
from html import escape

from mlagents_transfer.experiments import wording
from mlagents_transfer.experiments.plots import Axis, arm_style, curves_svg
from mlagents_transfer.experiments.summary import Summary

# The first bytes of every report, by which we know a file that we may replace.
SIGNATURE = '<!doctype html>\n<html lang="en" data-generator="mlagents-transfer">'

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c1c1c; background: #fff; max-width: 62rem;
       margin: 0 auto; padding: 1.5rem 1rem 3rem; overflow-wrap: anywhere; }
h1 { font-size: 1.6rem; line-height: 1.25; margin: .2rem 0 .6rem; }
h2 { font-size: 1.15rem; margin: 2rem 0 .3rem; }
p { margin: .3rem 0; max-width: 48rem; }
small, .quiet { color: #595959; font-size: .87rem; }
.notes { background: #fff6e0; border-left: 4px solid #e69f00; padding: .6rem .8rem .6rem 1.8rem; }
.legend { display: flex; flex-wrap: wrap; gap: .1rem 1.3rem; list-style: none; padding: 0; margin: .5rem 0; }
.legend span { display: inline-block; width: 1.6rem; margin-right: .4rem; vertical-align: middle; }
.plots { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(22rem, 100%), 1fr)); gap: 1rem; }
.plots img { width: 100%; }
.scroll { overflow-x: auto; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th, td { padding: .35rem .6rem; border-bottom: 1px solid #ddd; text-align: right; vertical-align: top; }
td { white-space: nowrap; }
thead th { vertical-align: bottom; overflow-wrap: normal; font-size: .87rem; border-color: #888; }
tr > :first-child { text-align: left; padding-left: 0; min-width: 5.5rem; position: sticky; left: 0;
                    background: #fff; }
small { display: block; font-weight: normal; }
@media (max-width: 36rem) {
  table { font-size: .85rem; }
  th, td { padding: .3rem; }
  td { white-space: normal; overflow-wrap: normal; }
  small, thead th { font-size: .72rem; }
}
"""


def render(summary: Summary) -> str:
    behaviors = ", ".join(dict.fromkeys(run.behavior for run in summary.runs if run.behavior))
    body = [
        _paragraph(
            f"{behaviors}: {len(summary.runs)} runs, measured over {summary.horizon:,} steps", "quiet"
        ),
        f"<h1>{escape(wording.headline(summary))}</h1>",
        _paragraph(wording.evidence(summary)),
    ]
    if notes := wording.notes(summary):
        body.append(f'<ul class="notes">{"".join(f"<li>{escape(note)}</li>" for note in notes)}</ul>')
    if summary.threshold is not None and summary.horizon:
        plots = _plot(summary, "steps") + _plot(summary, "seconds")
        body += _section(
            "Learning curves",
            "Thick lines are means, bands their 95% intervals, thin lines single runs. "
            "The grey dashed line is the threshold.",
            f'{_legend(summary)}<div class="plots">{plots}</div>',
        )
    body += _section(
        "Returns",
        "Means over seeds, with 95% intervals. Start is the first summary and final the last tenth of the "
        "steps. The area is divided by the steps, so it is the mean return over all of training.",
        _table(wording.returns_table(summary)),
    )
    body += _section(
        "Reaching the threshold",
        f"{wording.threshold_line(summary)} A run that never gets there ranks last in the medians, and "
        f"counts as {summary.horizon:,} steps in the mean.",
        _table(wording.speed_table(summary)),
    )
    if summary.contrasts:
        body += _section(
            "Differences",
            "An arm is better or worse only if the interval for the area excludes zero. Between equal arms "
            "that happens by chance about one time in twenty, in each row.",
            _table(wording.contrasts_table(summary)),
        )
    body += _section("Every run", "results.csv has the same rows.", _table(wording.runs_table(summary)))
    head = [
        '<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'\">",
        f"<title>{escape(behaviors)}: {escape(wording.headline(summary))}</title>",
        f"<style>{_STYLE}</style>",
    ]
    return "\n".join([SIGNATURE, "<head>", *head, "</head>", "<body>", *body, "</body>", "</html>", ""])


def _section(title: str, explanation: str, content: str) -> list[str]:
    return [f"<h2>{title}</h2>", _paragraph(explanation, "quiet"), content]


def _paragraph(text: str, style: str = "") -> str:
    return f'<p class="{style}">{escape(text)}</p>' if text else ""


def _legend(summary: Summary) -> str:
    items = []
    for index, name in enumerate(summary.arms):
        colour, line = arm_style(index)
        items.append(f'<li><span style="border-top: 3px {line} {colour}"></span>{escape(name)}</li>')
    return f'<ul class="legend">{"".join(items)}</ul>'


def _plot(summary: Summary, axis: Axis) -> str:
    data = base64.b64encode(curves_svg(summary, axis)).decode()
    return f'<img alt="Return of each arm against {axis}" src="data:image/svg+xml;base64,{data}">'


def _table(table: wording.Table) -> str:
    header = "".join(f'<th scope="col">{_cell(cell)}</th>' for cell in table[0])
    rows = [
        f'<tr><th scope="row">{_cell(name)}</th>{"".join(f"<td>{_cell(cell)}</td>" for cell in cells)}</tr>'
        for name, *cells in table[1:]
    ]
    content = f"<thead><tr>{header}</tr></thead><tbody>{''.join(rows)}</tbody>"
    return f'<div class="scroll" tabindex="0"><table>{content}</table></div>'


def _cell(cell: wording.Cell) -> str:
    return escape(cell.text) + (f"<small>{escape(cell.detail)}</small>" if cell.detail else "")
