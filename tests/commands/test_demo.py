import html

import pytest

from mlagents_transfer.checkpoint.reading import read_checkpoint
from mlagents_transfer.cli import main
from mlagents_transfer.commands import demo


@pytest.mark.parametrize(
    ("transfer", "scratch", "end"),
    [
        (8000, 40000, "took 8,000 steps, and scratch took 40,000 steps: 5.0 times as many."),
        (8000, None, "did not get there in 48,000 steps: over 6.0 times as many."),
        (40000, 8000, "the transfer took 40,000 steps, and scratch took 8,000 steps."),
        (None, 8000, "the transfer did not get there in 48,000 steps, and scratch took 8,000 steps."),
    ],
)
def test_the_last_sentence_tells_losses_too(transfer, scratch, end):
    assert demo.sentence(transfer, scratch, 48000).endswith(end)


def test_a_short_demo_leaves_its_files(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(demo, "_STEPS", {"ppo": 4100})
    (tmp_path / "demo").mkdir()
    assert main(["demo", "--results-dir", str(tmp_path)]) == 0
    out, bar = capsys.readouterr()
    assert " left" in bar
    assert "trainer_type: ppo\n" in (tmp_path / "demo2/configuration.yaml").read_text()
    assert read_checkpoint(tmp_path / "demo2_transfer/Forager/checkpoint.pt").history.method == "graft"
    assert out.splitlines()[-1] in html.unescape((tmp_path / "demo2_transfer/report/report.html").read_text())
    for name in ("demo2/Forager.onnx", "demo2_transfer/Forager.onnx", "demo2_transfer/report/results.csv"):
        assert (tmp_path / name).is_file()
