"""The engine, with training replaced by something that writes a run's files at once."""

import errno
import json
import shutil
from types import SimpleNamespace

import pytest

from mlagents_transfer.cli import main
from mlagents_transfer.experiments.reporting import page
from mlagents_transfer.experiments.reporting.runs import GRADIENT_STEPS
from mlagents_transfer.experiments.running import job
from mlagents_transfer.experiments.running.store import Store
from mlagents_transfer.sources.level import ELO

CONFIG = "behaviors: {Ball: {trainer_type: ppo_transfer, max_steps: 200, summary_freq: 100}}"


@pytest.fixture
def lab(tmp_path, monkeypatch, write_run, source, capsys):
    (tmp_path / "target.yaml").write_text(CONFIG)
    (tmp_path / "game.x86_64").write_text("player")
    (tmp_path / "game_Data" / "ML-Agents").mkdir(parents=True)
    (tmp_path / "game_Data" / "level0").write_text("scene")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(page, "curves_svg", lambda *_: b"")
    lab = SimpleNamespace(out=tmp_path / "out", jobs={}, trouble={}, source=source)

    def train(work, folder, *_):
        lab.jobs[work.arm, work.seed] = work
        trouble = lab.trouble.pop((work.arm, work.seed), None)
        transfers = work.arm == "transfer"
        returns = [work.seed + (50 if transfers else 0)] * (1 if trouble else 2)
        write_run(folder, returns, max_steps=200, extra={GRADIENT_STEPS: 20 if transfers else 10})
        if trouble == "ctrl-c":
            raise KeyboardInterrupt
        if trouble == "full":
            raise OSError(errno.ENOSPC, "No space left on device")
        return "exit status 1" if trouble == "crash" else ""

    def compare(*arguments):
        lab.jobs.clear()
        common = ["--source", str(lab.source), "--env", "game.x86_64", "--out", "out", "--seeds", "3"]
        status = main(["compare", "target.yaml", *common, "--jobs", "1", *arguments])
        lab.text = "".join(capsys.readouterr())
        return status

    monkeypatch.setattr(job, "train", train)
    lab.compare = compare
    return lab


def test_finished_runs_are_not_trained_again(lab, tmp_path):
    lab.trouble["transfer", 2] = "ctrl-c"
    assert lab.compare() == 130
    assert lab.compare() == 0
    assert list(lab.jobs) == [("transfer", 2), ("scratch", 2), ("transfer", 3), ("scratch", 3)]
    assert "Transfer helped" in lab.text
    assert "gradient steps a run: transfer 20; scratch 10." in lab.text

    lab.source = shutil.move(lab.source, tmp_path / "moved")
    (tmp_path / "game_Data" / "ML-Agents" / "timers.json").write_text("written by the player")
    assert lab.compare("--first-seed", "2", "--threshold", "7") == 0
    assert list(lab.jobs) == [("transfer", 4), ("scratch", 4)]


@pytest.mark.parametrize(
    ("trouble", "error"), [("crash", "exit status 1"), ("quit", "stopped at step 100 of 200")]
)
def test_a_failed_run_is_reported_kept_and_tried_again(lab, trouble, error):
    lab.trouble["scratch", 2] = trouble
    assert lab.compare() == 1
    assert error in lab.text
    assert "No verdict: 1 of 3 runs of scratch failed." in lab.text
    assert '"scratch",2,"Ball","failed"' in (lab.out / "results.csv").read_text(encoding="utf-8")

    (lab.out / "runs/scratch/seed-2/notes.txt").write_text("mine")
    assert lab.compare() == 0
    assert list(lab.jobs) == [("scratch", 2)]
    assert "scratch, seed 2, was tried again" in lab.text
    assert (lab.out / "set-aside/scratch/seed-2.1/notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("change", "named", "redone"),
    [
        ("setting", "model_weight", {"transfer"}),
        ("source", "the source", {"transfer"}),
        ("build", "the build", {"transfer", "scratch"}),
        ("arguments", "env_args", {"transfer", "scratch"}),
    ],
)
def test_old_runs_are_never_mixed_with_new(lab, tmp_path, change, named, redone):
    assert lab.compare() == 0
    arguments = {"setting": ["--arm", "transfer", "model_weight=2"], "arguments": ["--env-args", "--hard"]}
    if file := {"source": lab.source / "Ball/checkpoint.pt", "build": tmp_path / "game_Data/level0"}.get(
        change
    ):
        file.write_bytes(file.read_bytes() + b"changed")
    assert lab.compare(*arguments.get(change, [])) == 2
    assert named in lab.text
    assert not lab.jobs
    assert lab.compare("--replace", *arguments.get(change, [])) == 0
    assert {arm for arm, _ in lab.jobs} == redone == {path.name for path in (lab.out / "set-aside").iterdir()}


def test_an_ignored_key_in_the_file_is_named_once(lab, tmp_path):
    (tmp_path / "target.yaml").write_text(
        CONFIG.replace("max_steps", "network_settings: {hiden_units: 8}, max_steps")
    )
    assert lab.compare("--set", "network_settings.num_layers=1", "--arm", "stock") == 0
    assert lab.text.count("behaviors.Ball.network_settings.hiden_units") == 1
    assert lab.compare("--set", "network_settings.hiden_units=9") == 2
    assert "hiden_units would change nothing" in lab.text


def test_the_sources_level_outlives_the_source(lab, write_run, capsys):
    write_run(lab.source, [0] * 9 + [200, 999])  # The checkpoint is from before the last summary.
    assert lab.compare() == 0
    verdict = "Transfer helped, compared with scratch, but it ended at 52.0, far below the source's 200."
    assert verdict in lab.text
    shutil.rmtree(lab.source)
    assert main(["report", "out", "--out", "again"]) == 0
    text = capsys.readouterr().out
    assert verdict in text
    assert "The source of transfer ended at a return of 200." in text


def test_a_comparison_without_a_level_gains_it_and_keeps_its_runs(lab, write_run):
    assert lab.compare() == 0
    assert "has no known return" in lab.text
    before = {path: path.read_bytes() for path in lab.out.rglob("*.json")}
    write_run(lab.source, [0, 60])
    assert lab.compare() == 0
    assert not lab.jobs
    assert "ended at a return of 60.0" in lab.text
    assert "Transfer helped, compared with scratch.\n" in lab.text
    assert before == {path: path.read_bytes() for path in before}


@pytest.mark.parametrize(
    ("file", "level"), [("Ball/checkpoint.pt", "70.0"), ("Ball.onnx", "80.0"), ("Ball/Ball-200.onnx", "60.0")]
)
def test_events_lie_beside_the_copy_of_any_source(lab, write_run, file, level):
    write_run(lab.source, [0, 60, *[70] * 8, 80, 80])
    (events,) = lab.source.glob("Ball/events.*")
    lab.source = lab.source / file
    lab.source.write_bytes(b"weights")
    assert lab.compare("--seeds", "1") == 0
    assert f"ended at a return of {level}." in lab.text
    job = lab.jobs["transfer", 1]
    copy = job.config["behaviors"]["Ball"]["hyperparameters"]["transfer_path"]
    assert (lab.out / "inputs" / copy).with_name(events.name).read_bytes() == events.read_bytes()
    assert copy.replace(lab.source.name, events.name) in job.inputs


@pytest.mark.parametrize("sign", ["elo", "source's config", "target's config"])
def test_self_play_has_no_level(lab, write_run, sign):
    write_run(lab.source, [0, 200], extra={ELO: 1200} if sign == "elo" else {})
    if sign == "source's config":
        (lab.source / "configuration.yaml").write_text("behaviors: {Ball: {self_play: {window: 5}}}")
    arguments = ["--set", "self_play.window=5"] if sign == "target's config" else []
    assert lab.compare(*arguments) == 0
    assert "has no known return" in lab.text
    assert "far below" not in lab.text


def test_a_full_disk_is_a_message(lab):
    lab.trouble["scratch", 1] = "full"
    assert lab.compare() == 2
    assert "No space left on device" in lab.text


def test_equal_updates_waits_for_the_runs_that_it_matches(lab):
    lab.trouble["transfer", 2] = "crash"
    assert lab.compare("--only", "equal-updates", "transfer", "scratch", "--jobs", "3") == 1
    assert lab.jobs["equal-updates", 1].config["behaviors"]["Ball"]["hyperparameters"]["num_epoch"] == 6
    assert ("equal-updates", 2) not in lab.jobs
    assert "equal-updates, seed 2, failed: the transfer run that it has to match failed" in lab.text


def test_any_name_stays_inside_the_folder(lab):
    names = ["../../up", "Tuned", "tuned", "nul"]
    assert (
        lab.compare("--seeds", "1", *(word for name in names for word in ["--arm", name, "base=scratch"]))
        == 0
    )
    folders = {path.parent.name.lower() for path in lab.out.glob("runs/*/seed-1")}
    assert len(folders) == 6
    assert "nul" not in folders


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--arm", "late", "learning_rate=-1"], "Arm late"),
        (["--set", "network_settings.hiden_units=8"], "Did you mean hidden_units?"),
        (["--set", "network_settings={hiden_units: 8}"], "hiden_units would change nothing"),
        (["--set", "torch_settings.devise=cpu"], "devise would change nothing"),
        (["--arm", "big", "network_settings.memroy.memory_size=8"], "memroy would change nothing"),
        (["--arm", "stock", "network_settings.hiden_units=8"], "Arm stock: behaviors.Ball.network_settings"),
        (["--arm", "stock", "own-model"], "Each arm needs an --arm of its own"),
        (["--arm", "stock", "--only", "scratch"], "--only leaves out the arm stock"),
        (["--env", "absent"], "no Unity build at absent"),
        (["--source", "absent"], "absent"),
        (["--jobs", "0"], "--jobs must be"),
    ],
)
def test_a_mistake_is_found_before_anything_is_written(lab, arguments, message):
    assert lab.compare(*arguments) == 2
    assert message in lab.text
    assert not lab.out.exists()


@pytest.mark.parametrize(
    "name", ["runs/scratch/seed-3/model.onnx", "comparison.json", "sources.json", "report.html"]
)
def test_someone_elses_files_are_left_alone(lab, name):
    (lab.out / name).parent.mkdir(parents=True)
    (lab.out / name).write_text("mine")
    assert lab.compare("--replace") == 2
    assert not lab.jobs
    assert (lab.out / name).read_text() == "mine"


def test_two_commands_cannot_share_a_folder(lab):
    lab.out.mkdir()
    with Store(lab.out).locked():
        assert lab.compare() == 2
    assert "Another compare is using" in lab.text


def test_a_folder_of_format_1_opens_and_a_newer_one_is_refused(tmp_path, write_run, capsys):
    manifest = {
        "format": 1,
        "behavior": "Ball",
        "arms": ["A b"],
        "seeds": [1, 2],
        "baseline": None,
        "threshold": 5,
    }
    record = {"format": 1, "identity": {}, "status": "finished", "error": "", "earlier_failures": 0}
    (tmp_path / "comparison.json").write_text(json.dumps(manifest))
    (write_run(tmp_path / "runs/a-b+a760b0e1/seed-1", [1, 9]) / "job.json").write_text(json.dumps(record))
    command = ["report", str(tmp_path), "--out", str(tmp_path)]
    assert main(command) == 0
    text = capsys.readouterr().out
    assert "1 of 2" in text
    assert "A b, seed 2, failed: it is missing" in text

    (tmp_path / "comparison.json").write_text(json.dumps({"format": 2}))
    assert main(command) == 2
    assert "newer mlagents-transfer" in capsys.readouterr().err
