"""A summary in words and table cells, the same for the terminal and the page."""

import math
import statistics
from typing import NamedTuple

from mlagents_transfer.experiments.reporting.runs import Run
from mlagents_transfer.experiments.reporting.stats import Interval
from mlagents_transfer.experiments.reporting.summary import THRESHOLD_SHARE, ArmSummary, Summary, Verdict

_RETURNS = {"start_return": "Start", "mean_return": "Area under curve", "final_return": "Final"}
_MISSING = "-"


class Cell(NamedTuple):
    text: str
    detail: str = ""


Table = list[list[Cell]]  # The first row is the header.


def headline(summary: Summary) -> str:
    """Beating scratch is not enough for an arm that lost its source's skill, so that is said with it."""
    verdict = _verdict(summary)
    arm = _headline_arm(summary)
    shortfall = _shortfall(summary, arm)
    if not shortfall:
        return verdict
    if summary.contrasts and summary.contrasts[0].verdict is Verdict.BETTER:
        return f"{verdict.removesuffix('.')}, but it {shortfall}."
    return f"{verdict} The arm {arm.name} {shortfall}."


def _headline_arm(summary: Summary) -> ArmSummary:
    return summary.contrasts[0].arm if summary.contrasts else next(iter(summary.arms.values()))


def _shortfall(summary: Summary, arm: ArmSummary) -> str:
    """How the arm fell far below its source, if it did."""
    if arm.source_level is None or not arm.measured:
        return ""
    start = number(arm.mean("start_return"))
    final = number(arm.mean("final_return"))
    far_below = f"far below the source's {number(arm.source_level.final_return)}"
    if summary.is_far_below_source(arm, "final_return"):
        return f"ended at {final}, {far_below}"
    if summary.is_far_below_source(arm, "start_return"):
        return f"started at {start}, {far_below}, and only later recovered to {final}"
    return ""


def _verdict(summary: Summary) -> str:
    if not summary.contrasts:
        return "No verdict: there is only one arm."
    contrast = summary.contrasts[0]
    arm, other = contrast.arm.name, contrast.other.name
    if contrast.verdict is Verdict.NONE:
        return f"No verdict: {contrast.obstacle}."
    if contrast.verdict is Verdict.UNCLEAR:
        return f"No clear difference between {arm} and {other}."
    better = contrast.verdict is Verdict.BETTER
    if arm == "transfer":
        return f"Transfer {'helped' if better else 'hurt'}, compared with {other}."
    return f"{arm} did {'better' if better else 'worse'} than {other}."


def evidence(summary: Summary) -> str:
    """The figures behind the headline."""
    if not summary.contrasts or summary.contrasts[0].verdict is Verdict.NONE:
        return ""
    contrast = summary.contrasts[0]
    area, final = contrast.difference("mean_return"), contrast.difference("final_return")
    assert area is not None and final is not None
    text = (
        f"Over {summary.horizon:,} steps, the mean return of {contrast.arm.name} was "
        f"{number(abs(area.mean))} {'lower' if area.mean < 0 else 'higher'} "
        f"(95% interval {number(area.low, '+')} to {number(area.high, '+')})."
    )
    if area.sign == 0:
        text += " That does not show the arms are equal: more seeds would narrow the interval."
    if final.sign not in (0, area.sign):
        text += f" Its final return, though, was {'higher' if final.sign > 0 else 'lower'}."
    return text


def threshold_line(summary: Summary) -> str:
    if summary.threshold is None:
        return "No run could be measured."
    origin = f" ({THRESHOLD_SHARE:.0%} of the way from the lowest start to the highest final return)"
    value = f"{summary.threshold:g}" if summary.threshold_given else number(summary.threshold) + origin
    return f"The threshold is a return of {value}."


def source_lines(summary: Summary) -> list[str]:
    """The level of each source, or that it is unknown."""
    lines = [
        f"The source of {', '.join(arms)} ended at a return of {number(level)}."
        for level, arms in summary.source_returns.items()
    ]
    unknown = [arm.name for arm in summary.arms.values() if arm.has_source and arm.source_level is None]
    if unknown:
        lines.append(
            f"The source of {', '.join(unknown)} has no known return to compare with, "
            "so this report cannot say how much of its skill arrived."
        )
    return lines


def returns_table(summary: Summary) -> Table:
    rows = [_header("Arm", "Runs", *_RETURNS.values())]
    for arm in summary.arms.values():
        count = Cell(str(len(arm.runs)), f"{arm.failed} failed" if arm.failed else "")
        rows.append([Cell(arm.name), count, *(_estimate(arm.interval(name)) for name in _RETURNS)])
    return rows


def speed_table(summary: Summary) -> Table:
    rows = [_header("Arm", "Reached", "Median steps", "Median seconds", "Mean steps")]
    for arm in summary.arms.values():
        medians = [arm.median(name) for name in ("steps_to_threshold", "seconds_to_threshold")]
        mean = arm.interval("steps_to_threshold")
        steps = _estimate(mean and Interval(mean.mean, max(mean.low, 0.0), mean.high))
        if arm.reached < len(arm.measured):
            steps = Cell(f"over {steps.text}", steps.detail)
        rows.append(
            [
                Cell(arm.name),
                Cell(f"{arm.reached} of {len(arm.runs)}"),
                *(Cell("not reached" if math.isinf(value) else number(value)) for value in medians),
                steps,
            ]
        )
    return rows


def contrasts_table(summary: Summary) -> Table:
    names = ["mean_return", "start_return", "final_return"]
    rows = [_header("Difference", "Verdict", *(_RETURNS[name] for name in names), "Mean steps")]
    for contrast in summary.contrasts:
        label = Cell(contrast.arm.name, f"minus {contrast.other.name}")
        cells = [_estimate(contrast.difference(name), "+") for name in [*names, "steps_to_threshold"]]
        rows.append([label, Cell(contrast.verdict.value), *cells])
    return rows


def runs_table(summary: Summary) -> Table:
    rows = [_header("Run", "Status", *_RETURNS.values(), "Steps to threshold", "Gradient steps", "Seconds")]
    for arm in summary.arms.values():
        for run, measures in zip(arm.runs, arm.measures, strict=True):
            cells = [_MISSING] * 4
            if measures:
                steps = measures.steps_to_threshold
                cells = [number(getattr(measures, name)) for name in _RETURNS]
                cells.append("never" if steps is None else f"{steps:,}")
            updates = run.curve.gradient_steps
            cells += [_MISSING if updates is None else f"{updates:,}", number(run.curve.total_seconds)]
            rows.append([Cell(run.arm, _which(run)), Cell(run.status), *map(Cell, cells)])
    return rows


def notes(summary: Summary) -> list[str]:
    """What a reader must know before trusting the figures."""
    lines = []
    for run in summary.runs:
        name = f"{run.arm}, {_which(run)},"
        if run.status == "failed":
            lines.append(f"{name} failed: {run.error}")
        elif run.status == "stopped":
            lines.append(f"{name} did not finish: {run.error}.")
        if run.earlier_failures:
            lines.append(f"{name} was tried again after failing {run.earlier_failures} time(s).")
    if summary.failed and summary.threshold is not None:
        lines.append("Returns and curves describe only the runs that did not fail.")
    if any(run.status != "failed" and run.curve.total_steps > summary.horizon for run in summary.runs):
        lines.append(
            f"The runs differ in length. All are measured over the first {summary.horizon:,} steps, "
            "but each final return is from that run's own end."
        )
    for arm in summary.arms.values():
        seeds = [run.seed for run in arm.runs if run.seed is not None]
        if len(set(seeds)) < len(seeds):
            lines.append(f"Runs of {arm.name} share a seed, so its intervals may be too narrow.")
    for arm in summary.arms.values():
        if arm is not _headline_arm(summary) and (shortfall := _shortfall(summary, arm)):
            lines.append(f"The arm {arm.name} {shortfall}.")
    # More updates alone speed learning up, so a reader should see when the arms' counts differ.
    updates = {arm.name: count for arm in summary.arms.values() if (count := _gradient_steps(arm))}
    if updates and max(updates.values()) > 1.1 * min(updates.values()):
        counts = "; ".join(f"{name} {count:,.0f}" for name, count in updates.items())
        lines.append(f"The arms differ in gradient steps a run: {counts}.")
    return lines


def terminal_text(summary: Summary) -> str:
    blocks = [
        [
            "Returns: mean over seeds (95% interval)",
            *_columns(returns_table(summary)),
            *source_lines(summary),
        ],
        [threshold_line(summary), *_columns(speed_table(summary))],
        _columns([row[:3] for row in contrasts_table(summary)]) if len(summary.contrasts) > 1 else [],
        notes(summary),
        [line for line in (headline(summary), evidence(summary)) if line],
    ]
    return "\n\n".join("\n".join(map(printable, block)) for block in blocks if block)


def printable(text: str) -> str:
    """A name or a line from a log must not be able to steer the terminal."""
    return "".join(character if character.isprintable() else "?" for character in text)


def number(value: float, sign: str = "") -> str:
    """Three significant digits, and every digit before the point."""
    rounded = abs(float(f"{value:.3g}"))
    decimals = 0 if rounded == 0 else min(max(2 - math.floor(math.log10(rounded)), 0), 6)
    return f"{value:{sign},.{decimals}f}"


def _estimate(value: Interval | None, sign: str = "") -> Cell:
    if value is None:
        return Cell(_MISSING)
    ends = "" if math.isnan(value.high) else f"{number(value.low, sign)} to {number(value.high, sign)}"
    return Cell(number(value.mean, sign), ends)


def _gradient_steps(arm: ArmSummary) -> float:
    counts = [count for run in arm.runs if run.status != "failed" and (count := run.curve.gradient_steps)]
    return statistics.mean(counts) if counts else 0.0


def _which(run: Run) -> str:
    return run.folder.name if run.seed is None else f"seed {run.seed}"


def _header(*titles: str) -> list[Cell]:
    return [Cell(title) for title in titles]


def _columns(table: Table) -> list[str]:
    rows = [[f"{cell.text} ({cell.detail})" if cell.detail else cell.text for cell in row] for row in table]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
