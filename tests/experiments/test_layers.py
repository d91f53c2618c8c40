from pathlib import Path

from mlagents_transfer.experiments import reporting


def test_reporting_does_not_import_running():
    modules = list(Path(reporting.__file__).parent.glob("*.py"))
    assert len(modules) > 1
    assert [path.name for path in modules if "experiments.running" in path.read_text(encoding="utf-8")] == []
