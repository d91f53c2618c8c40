import csv
from html.parser import HTMLParser
from pathlib import Path

import pytest

from mlagents_transfer.cli import main
from mlagents_transfer.experiments.reporting.report import write_report
from mlagents_transfer.experiments.reporting.wording import terminal_text


class Page(HTMLParser):
    def __init__(self, folder):
        super().__init__()
        self.tags, self.links, self.texts = set(), [], []
        self.feed((folder / "report.html").read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


def rows(folder):
    with (folder / "results.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_runs_are_grouped_by_name_and_by_request(tmp_path, write_run, capsys):
    new = [str(write_run(tmp_path / f"new-seed{s}", [50 + s, 90 + s], seed=s)) for s in range(3)]
    old = [str(write_run(tmp_path / name, [10, 30])) for name in "abc"]
    out = tmp_path / "out"
    assert main(["report", *new, "--arm", "old", *old, "--threshold", "80", "--out", str(out)]) == 0
    assert "new did better than old." in capsys.readouterr().out

    table = rows(out)
    assert table[0] == {
        "format": "1",
        "arm": "new",
        "seed": "0",
        "behavior": "Ball",
        "status": "finished",
        "horizon": "200",
        "threshold": "80.0",
        "reached_threshold": "1",
        "start_return": "50.0",
        "mean_return": "70.0",
        "final_return": "90.0",
        "steps_to_threshold": "200",
        "seconds_to_threshold": "4.0",
        "steps": "200",
        "seconds": "4.0",
        "gradient_steps": "",
        "earlier_failures": "0",
        "run": "../new-seed0",
        "error": "",
    }
    assert [(r["arm"], r["reached_threshold"], r["steps_to_threshold"]) for r in table[3:]] == [
        ("old", "0", "")
    ] * 3
    page = Page(out)
    assert "new did better than old." in page.texts
    assert [link.split(";")[0] for link in page.links] == ["data:image/svg+xml"] * 2


def test_names_stay_text(tmp_path, make_run):
    names = ["<script>alert(1)</script>", "=SUM(A1)", "-2+3", "@x", "1e5", "3-4", r"$\frac$ 球", 'a,"b";=1']
    behavior = "</title><b>\x1b[2J"
    summary = write_report([make_run(name, [-1, -2], behavior=behavior) for name in names], tmp_path)
    page = Page(tmp_path)
    assert not page.tags & {"script", "b"}
    assert set(names) <= set(page.texts)
    assert [row["arm"] for row in rows(tmp_path)] == [names[0], *(f"'{n}" for n in names[1:6]), *names[6:]]
    assert rows(tmp_path)[0]["start_return"] == "-1.0"
    assert "\x1b" not in terminal_text(summary)


def test_a_report_in_which_every_run_failed(tmp_path, make_run):
    write_report([make_run(name, [], 1, status="failed", error="no player") for name in "ab"], tmp_path)
    assert [(r["status"], r["mean_return"], r["error"]) for r in rows(tmp_path)] == [
        ("failed", "", "no player")
    ] * 2
    assert "No verdict: 1 of 1 runs of a failed." in Page(tmp_path).texts


@pytest.mark.parametrize("name", ["results.csv", "report.html"])
def test_someone_elses_file_is_not_replaced(tmp_path, write_run, capsys, name):
    (tmp_path / name).write_text("mine")
    assert main(["report", str(write_run(tmp_path / "run", [1])), "--out", str(tmp_path)]) == 2
    assert "was not written by mlagents-transfer" in capsys.readouterr().err
    assert (tmp_path / name).read_text() == "mine"


def test_a_page_of_the_first_release_is_replaced(tmp_path, make_run):
    start = '<!doctype html>\n<html lang="en" data-generator="mlagents-transfer">\n<head>'
    (tmp_path / "report.html").write_bytes(start.encode())
    write_report([make_run("a", [1])], tmp_path)
    assert (tmp_path / "report.html").read_text(encoding="utf-8").startswith(f"{start}\n<meta")


def test_one_run_cannot_count_twice(tmp_path, write_run, capsys):
    run = write_run(tmp_path / "run", [1])
    assert main(["report", str(run), str(run / "Ball"), "--out", str(tmp_path)]) == 2
    assert "given twice" in capsys.readouterr().err


@pytest.mark.parametrize(
    "stored",
    sorted(Path(__file__).parents[2].glob("fixtures/*/comparison")),
    ids=lambda path: path.parent.name,
)
def test_a_stored_comparison_still_gives_its_figures(stored, tmp_path):
    assert main(["report", str(stored), "--out", str(tmp_path)]) == 0
    then, now = rows(stored), rows(tmp_path)
    columns = [name for name in then[0] if name not in ("format", "run")]
    assert len(then) == 2 and list(now[0])[: len(then[0])] == list(then[0])
    assert [[row[name] for name in columns] for row in now] == [
        [row[name] for name in columns] for row in then
    ]
