from mlagents_transfer.cli import main
from tests.agents import PPO, saved, scene


def test_our_run(tmp_path, capsys, write_events):
    saved(PPO, tmp_path / "old")
    saved(PPO, tmp_path / "new", scene(("Rays", 7)), transfer_path=tmp_path / "old", train_model=False)
    write_events(
        tmp_path / "new/Agent",
        {32: {"Environment/Cumulative Reward": 1}, 64: {"Environment/Cumulative Reward": 7.5}},
    )
    assert main(["inspect", "new", "--results-dir", str(tmp_path)]) == 0
    lines = {" ".join(line.split()) for line in capsys.readouterr().out.splitlines()}
    assert {
        "obs_0 Rays (7)",
        "Actions: 2 continuous",
        "dynamics model loaded frozen",
        "Final reward: 7.5 (its mean over steps 32 to 64); episodes vary by 0",
    } <= lines


def test_a_stock_run_and_a_model(tmp_path, capsys):
    saved("sac", tmp_path, scene(4, branches=(2, 3)))
    for path in (tmp_path, tmp_path / "Agent.onnx"):
        assert main(["inspect", str(path)]) == 0
        out = capsys.readouterr().out
        assert (
            "obs_0  unnamed (4)" in out
            and "2 continuous and discrete branches [2, 3]" in out
            and "dynamics" not in out
        )


def test_a_missing_run(tmp_path, capsys):
    assert main(["inspect", str(tmp_path / "none")]) == 2
    assert "no checkpoint at" in capsys.readouterr().err
