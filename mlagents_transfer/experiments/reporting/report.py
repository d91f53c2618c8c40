"""Write results.csv and report.html for some runs."""

from collections.abc import Sequence
from pathlib import Path

from mlagents_transfer.checkpoint.atomic import atomic_path
from mlagents_transfer.errors import UserError
from mlagents_transfer.experiments.reporting import page, spreadsheet
from mlagents_transfer.experiments.reporting.runs import Run
from mlagents_transfer.experiments.reporting.summary import Summary, summarize

CSV_NAME = "results.csv"
PAGE_NAME = "report.html"
_SIGNATURES = {CSV_NAME: spreadsheet.SIGNATURE, PAGE_NAME: page.SIGNATURE}


def write_report(
    runs: Sequence[Run],
    out: Path,
    *,
    baseline: str | None = None,
    threshold: float | None = None,
    headline: str | None = None,
) -> Summary:
    """Runs with the same `arm` are seeds of one arm. `wording.terminal_text` prints the result."""
    summary = summarize(runs, baseline, threshold)
    prepare_folder(out)
    texts = {CSV_NAME: spreadsheet.render(summary, out), PAGE_NAME: page.render(summary, headline)}
    for name, text in texts.items():
        with atomic_path(out / name, must_replace=True) as partial:
            partial.write_bytes(text.encode(errors="replace"))
    return summary


def prepare_folder(out: Path) -> None:
    """Create `out`, and refuse it if a report there would replace someone else's file."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        for name, signature in _SIGNATURES.items():
            path = out / name
            content = path.read_bytes() if path.exists() else b""
            if content and not content.startswith(signature.encode()):
                raise UserError(f"{path} was not written by mlagents-transfer. Move it, or change --out.")
    except OSError as error:
        raise UserError(f"Cannot use {out} for the report: {error.strerror}. Change --out.") from error
