"""A source may be a stranger's file, at a path as people give it."""

import shutil
import zipfile

import onnx
import pytest
import torch
import yaml

from mlagents_transfer.checkpoint import reading
from mlagents_transfer.errors import UserError
from mlagents_transfer.experiments.running.workload import Experiment, plan_workload
from mlagents_transfer.sources import onnx as onnx_source
from mlagents_transfer.sources.opening import open_source
from mlagents_transfer.sources.paths import find_checkpoint
from tests.agents import PPO, SAC, build, saved, section


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("home") / "my results" / "old run"
    saved(PPO, folder)
    return folder


@pytest.mark.parametrize(
    "path",
    [
        "my results/old run",
        "my results/old run/Agent/",
        "~/my results/old run/Agent/checkpoint.pt",
        r".\my results\old run",
    ],
)
def test_paths_as_people_give_them(run, path, monkeypatch):
    monkeypatch.chdir(run.parents[1])
    monkeypatch.setenv("HOME", str(run.parents[1]))
    monkeypatch.setenv("USERPROFILE", str(run.parents[1]))  # Windows has no HOME
    assert find_checkpoint(path, "Renamed").resolve() == run / "Agent/checkpoint.pt"


def test_a_wrong_path_lists_the_runs(run, monkeypatch):
    monkeypatch.chdir(run)  # away from the results of a demo
    with pytest.raises(UserError, match=r"no checkpoint at .*old rnu.*These runs exist: .*old run\."):
        find_checkpoint(run.with_name("old rnu"), "Agent")


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (self.path, "w")


def altered(run, tmp_path, change):
    states = torch.load(run / "Agent/checkpoint.pt")
    change(states)
    torch.save(states, tmp_path / "altered.pt")
    return tmp_path / "altered.pt"


def test_no_code_in_a_file_runs(run, tmp_path):
    path = altered(run, tmp_path, lambda states: states.update(extra=Payload(str(tmp_path / "ran"))))
    with pytest.raises(UserError, match="holds more than weights"):
        open_source(path)
    assert not (tmp_path / "ran").exists()


BIAS = "body.hidden.0.bias"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda s: s["manifest"].update(format_version=99), "format version 99.*Upgrade"),
        (lambda s: s["manifest"].update(sensors="x"), "manifest cannot be used"),
        (lambda s: s["manifest"]["sensors"][0].update(shape=[10**12]), "sensors hold more than"),
        (lambda s: s["manifest"]["actions"].update(continuous=10**9), "actions and options"),
        (lambda s: s["manifest"]["layout"].update(hidden_units=10**9), "hidden_units is 1000000000"),
        (
            lambda s: s["manifest"]["layout"].update(hidden_units=8192, encoder_layers=64),
            r"\(5, 8\).*\(5, 8192\) is needed",
        ),
        (lambda s: s["manifest"]["layout"].update(vis_encode_type="x"), "cannot be built"),
        (lambda s: s.pop("Part:policy"), "lacks Part:policy"),
        (lambda s: s["Part:encoder"][BIAS].fill_(torch.nan), "is not finite"),
        (lambda s: s["Part:encoder"].update({BIAS: torch.zeros(1).expand(10**12)}), "larger than its data"),
    ],
)
def test_an_unsound_checkpoint_is_refused_before_anything_is_built(run, tmp_path, change, message):
    with pytest.raises(UserError, match=message):
        build(SAC, transfer_path=altered(run, tmp_path, change))


@pytest.mark.parametrize("replacement", [torch.zeros(3), "text"])
def test_wrong_weights_do_not_graft(run, tmp_path, replacement):
    with pytest.raises(UserError, match=r"altered\.pt"):
        build(
            PPO,
            transfer_path=altered(
                run, tmp_path, lambda states: states["Part:encoder"].update({BIAS: replacement})
            ),
        )


@pytest.mark.parametrize("name", ["Agent/checkpoint.pt", "Agent.onnx"])
@pytest.mark.parametrize("share", [0, 0.5, 0.99])
def test_a_truncated_file_is_refused(run, tmp_path, name, share):
    data, path = (run / name).read_bytes(), tmp_path / (run / name).name
    path.write_bytes(data[: int(share * len(data))])
    with pytest.raises(UserError, match=r"cut short|not a model that ML-Agents exported"):
        open_source(path)


def test_size_limits(run, tmp_path, monkeypatch):
    model = onnx.load(run / "Agent.onnx")
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_value = 10**12
    onnx.save(model, tmp_path / "wide.onnx")
    with pytest.raises(UserError, match="sensors hold more than"):
        open_source(tmp_path / "wide.onnx")
    for module in (reading, onnx_source):
        monkeypatch.setattr(module, "MAX_BYTES", 1000)
    with zipfile.ZipFile(tmp_path / "bomb.pt", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("data", bytes(100_000))
    with pytest.raises(UserError, match="unpacks to"):
        open_source(tmp_path / "bomb.pt")
    with pytest.raises(UserError, match="larger than a model may be"):
        open_source(run / "Agent.onnx")


def test_a_checkpoint_written_on_cuda_loads_on_a_cpu(run, tmp_path, monkeypatch):
    states = torch.load(run / "Agent/checkpoint.pt")
    with monkeypatch.context() as patch:  # this tag is all that tells such a file from one written on a CPU
        patch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:0")
        torch.save(states, tmp_path / "cuda.pt")
    assert b"cuda:0" in (tmp_path / "cuda.pt").read_bytes()
    assert build(PPO, transfer_path=tmp_path / "cuda.pt").model_saver.history.method == "graft"


def test_compare_sends_a_stock_source_with_what_it_needs(tmp_path, write_events):
    saved("sac", tmp_path / "stock")
    write_events(tmp_path / "stock/Agent", {32: {"Policy/Continuous Entropy Coeff": 0.125}})
    config = tmp_path / "target.yaml"
    config.write_text(yaml.safe_dump({"behaviors": {"Agent": section(SAC)}}))
    plan = plan_workload(Experiment(config, "mlagents-transfer-player", source=tmp_path / "stock"))
    for name in plan.jobs[0].inputs:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(plan.files[name], tmp_path / name)
    shutil.rmtree(tmp_path / "stock")
    sent = tmp_path / plan.jobs[0].config["behaviors"]["Agent"]["hyperparameters"]["transfer_path"]
    assert build(
        SAC, transfer_path=sent
    ).optimizer.temperature.log_coefficients.exp().item() == pytest.approx(0.125)
