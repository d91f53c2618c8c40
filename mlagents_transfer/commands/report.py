"""`mlagents-transfer report`: the comparison report for runs that already exist."""

import argparse
import dataclasses
import re
from pathlib import Path

from mlagents_transfer.errors import UserError
from mlagents_transfer.experiments.reporting.report import PAGE_NAME, write_report
from mlagents_transfer.experiments.reporting.runs import Run, read_run
from mlagents_transfer.experiments.reporting.summary import Summary
from mlagents_transfer.experiments.reporting.wording import terminal_text
from mlagents_transfer.experiments.running.store import Store
from mlagents_transfer.sources.paths import locate_run

_SEED_SUFFIX = re.compile(r"(^|[-_.])(seed|s)[-_]?\d+$", re.IGNORECASE)


def user_path(text: str) -> Path:
    return Path(text).expanduser()


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs",
        nargs="*",
        type=user_path,
        metavar="RUN",
        help="a run's id or folder, or a compare's --out. NAME-seed1, NAME-seed2 and so on form the arm NAME",
    )
    parser.add_argument(
        "--arm",
        nargs="+",
        action="append",
        default=[],
        metavar=("NAME", "RUN"),
        help="treat these runs as the seeds of one arm",
    )
    add_report_arguments(parser)


def add_report_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", type=user_path, required=True, metavar="DIR", help="where report.html and results.csv go")
    add("--results-dir", default="results", metavar="FOLDER", help="where run ids are looked up")
    add("--behavior", metavar="NAME", help="the behaviour to compare, if there are several")
    add(
        "--baseline", metavar="ARM", help="what other arms are held against (default: scratch, else the last)"
    )
    add("--threshold", type=float, metavar="RETURN", help="count the steps to this return")


def run(args: argparse.Namespace) -> int:
    runs: list[Run] = []
    baseline, threshold = args.baseline, args.threshold
    for folder in (locate_run(str(name), args.results_dir) for name in args.runs):
        if comparison := Store(folder).comparison():
            runs += Store(folder).runs(comparison)
            baseline = baseline or comparison.baseline
            threshold = comparison.threshold if threshold is None else threshold
        else:
            runs.append(_grouped_by_name(read_run(folder, behavior=args.behavior)))
    for name, *folders in args.arm:
        if not folders:
            raise UserError(f"--arm {name} names no run. Write --arm NAME RUN...")
        runs += [read_run(locate_run(folder, args.results_dir), name, args.behavior) for folder in folders]
    identities = [(run.folder, run.behavior) for run in runs]
    for folder, behavior in identities:
        if identities.count((folder, behavior)) > 1:
            raise UserError(f"{folder} is given twice. One run cannot count as two seeds.")
    show(write_report(runs, args.out, baseline=baseline, threshold=threshold), args.out)
    return 0


def show(summary: Summary, out: Path) -> None:
    print(f"Report: {out / PAGE_NAME}\n\n{terminal_text(summary)}")


def _grouped_by_name(run: Run) -> Run:
    return dataclasses.replace(run, arm=_SEED_SUFFIX.sub("", run.folder.name) or run.folder.parent.name)
