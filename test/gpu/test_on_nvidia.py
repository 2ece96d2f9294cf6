"""Whole evaluations on a real NVIDIA GPU, with PyTorch and CuPy. They skip elsewhere."""

import json
import re
import secrets

import numpy as np
import pytest
from boats import PATIENCE_S, Running
from by_hand import HandNode, picked
from probes import digest
from small_runs import PROBES, SIZE, TOPIC, Evaluation, camera_run, samples, stamp_ns
from submitted import built

from reeds_ros.codec import FrameFormat
from reeds_ros.evaluation.passes import run_passes
from reeds_ros.log import open_run
from reeds_ros.log.run_writer import create_run
from reeds_ros.replay.plan import Plan
from reeds_ros.sandbox.limits import Limits
from reeds_ros.scoring.results import write_results

pytestmark = pytest.mark.usefixtures("cuda")

CUDA_PROBES = PROBES.with_name("cuda_probes.py")
FRAMES, PRESETS = 40, ["source@native", "81x59@10"]


def top_bits(count):
    return [digest((samples(index) >> 2).astype(np.uint8)) for index in range(count)]


@pytest.fixture(scope="module")
def evaluation(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cuda")
    probes = {name: name for name in ("WithCupy", "Keeper", "Dies", "LeavesWork", "Convolves")}
    probes |= {"torch": "Reader", "deep": "Reader", "cpu": "OnCpu", "deep_cpu": "OnCpu"}
    probes |= {"light": "Uploads", "heavy": "Uploads"}
    parameters = {name: {"encoding": "rgb16"} for name in ("deep", "deep_cpu")}
    options = {"presets": PRESETS, "parameters": parameters | {"heavy": {"mb": 501}}}
    run = camera_run(folder / "run", FRAMES)
    return Evaluation(run, folder / "out", probes, CUDA_PROBES, **options)


def test_pytorch_and_cupy_take_the_one_upload_with_no_copy(evaluation):
    assert picked(evaluation.notes("torch"), "digest") == top_bits(FRAMES), evaluation.log("torch")
    keys = "stamp_ns", "digest", "shape"
    for name, peer in (("torch", "cpu"), ("WithCupy", "cpu"), ("deep", "deep_cpu")):
        for preset in PRESETS:
            on_gpu, on_cpu = (picked(evaluation.notes(it, preset), *keys) for it in (name, peer))
            assert on_gpu == on_cpu != [], evaluation.log(name)
    assert evaluation.result["runs"][0]["frames_uploaded"] == 2 * FRAMES * 3 // 2


def test_a_view_of_a_tensor_keeps_its_frame_and_a_killed_borrower_stops_nobody(evaluation):
    assert picked(evaluation.notes("Keeper"), "unchanged") == [True] * FRAMES
    assert "SIGKILL" in evaluation.row("Dies")["reason"]
    failed = {row["algorithm"] for row in evaluation.result["results"] if row["reason"]}
    assert failed == {"Dies"}


def test_a_step_lasts_until_the_gpu_has_done_its_work(evaluation):
    notes = evaluation.notes("LeavesWork")
    assert picked(notes, "had_ended") == [True] * (FRAMES - 1)
    assert evaluation.row("LeavesWork")["cost"]["median_ms"] >= min(picked(notes, "ms")) > 10


def test_the_cost_has_the_gpu_its_memory_and_the_model(evaluation, cuda):
    names = "torch", "light", "heavy", "cpu", "Convolves"
    lent, light, heavy, cpu, model = (evaluation.row(name)["cost"] for name in names)
    assert [each["gpu_name"] for each in (lent, light, cpu)] == [cuda, cuda, None]
    assert (lent["peak_gpu_memory_mb"] > 0, cpu["peak_gpu_memory_mb"]) == (True, None)
    # Its process has an instance for each preset.
    assert heavy["peak_gpu_memory_mb"] - light["peak_gpu_memory_mb"] == pytest.approx(1000, abs=20)
    assert (model["precision"], model["device"], model["parameters_m"]) == ("fp16", cuda, 40e-6)
    assert model["flops_g"] == pytest.approx(2 * 36 * SIZE[0] * SIZE[1] / 1e9)


def test_a_tensor_changed_in_place_fails_all_who_share_it(tmp_path):
    probes = {"honest": "Reader", "writer": "Scribbles"}
    done = Evaluation(camera_run(tmp_path / "run", 3), tmp_path / "out", probes, CUDA_PROBES)
    assert [done.row(name)["status"] for name in probes] == ["crashed", "crashed"]
    assert re.search("writer wrote to a frame|has written to it", done.row("honest")["reason"])


@pytest.mark.usefixtures("own_network")
def test_a_node_started_by_hand_borrows_there_too(tmp_path):
    words = "replay", camera_run(tmp_path / "run", 12), "--lock-step", "--wait-for", 1
    with (
        HandNode(tmp_path / "a.log", "cuda_probes.Reader") as node,
        Running(tmp_path / "replay.log", *words) as replay,
    ):
        assert replay.process.wait(PATIENCE_S) == 0
    assert node.notes("digest") == top_bits(12)


@pytest.mark.parametrize(
    ("source", "encodings"),
    [
        (FrameFormat(322, 242, 10), ("mono16", "rgb8")),
        (FrameFormat(321, 241, 8), ("mono8", "bgr16")),
        (FrameFormat(322, 242, 10, "rggb"), ("rgb8", "bgr16")),
    ],
    ids=str,
)
def test_nvdec_gives_the_cpu_s_pixels_and_nothing_is_uploaded(tmp_path, source, encodings):
    rng, dtype = np.random.default_rng(0), np.uint8 if source.bit_depth == 8 else np.uint16
    with create_run(tmp_path / "run", roles={"camera": TOPIC}, simulated=True) as run:
        camera = run.camera(TOPIC, source, "hevc")
        for index in range(FRAMES):
            camera.write(
                stamp_ns(index), rng.integers(0, 1 << source.bit_depth, source.shape, dtype)
            )
    probes, parameters = {}, {}
    for encoding in encodings:
        for name, probe in ((encoding, "Saves"), (f"{encoding}_cpu", "SavesOnCpu")):
            probes[name] = probe
            parameters[name] = {"encoding": encoding, "folder": str(tmp_path / name)}
    options = {"presets": PRESETS, "parameters": parameters, "nvdec": True}
    done = Evaluation(tmp_path / "run", tmp_path / "out", probes, CUDA_PROBES, **options)
    assert {row["reason"] for row in done.result["results"]} == {None}
    assert done.result["runs"][0]["frames_uploaded"] == 0
    for encoding in encodings:
        files = list((tmp_path / f"{encoding}_cpu").iterdir())
        assert len(files) == FRAMES * 3 // 2
        for file in files:
            levels = np.load(file).astype(int) - np.load(tmp_path / encoding / file.name)
            assert np.abs(levels).max() <= (not file.name.startswith("source")), file


def submitted_notes(folder, wishes, ray=None):
    """Each submission's row and notes. `wishes` says of each probe whether it asks for a GPU."""
    run, algorithms = camera_run(folder / "run", 12), []
    for probe, has_gpu in wishes.items():
        files = {each.name: each.read_text() for each in (PROBES, CUDA_PROBES)}
        entry = f"entry: cuda_probes.py:{probe}\ngpu: {json.dumps(has_gpu)}\n"
        own, store = built(folder, files | {"reeds.yaml": f"name: a\ntask: detection_2d\n{entry}"})
        algorithms.append(own.algorithm(probe, store, Limits()))
    (out := folder / "out").joinpath("logs").mkdir(parents=True)
    system = run_passes([Plan(str(run), algorithms, [], {}, 0, None, 60, True)], out, ray, print)
    result = write_results(out, [open_run(run)], system)
    assert result["runs"][0]["frames_uploaded"] == 12, result["results"]
    logs = {name: (out / f"logs/{name}.log").read_text() for name in wishes}
    notes = {
        name: list(map(json.loads, re.findall("NOTE (.*)", log))) for name, log in logs.items()
    }
    return {row["algorithm"]: row for row in result["results"]}, notes


def test_a_submission_has_one_gpu_if_it_asks_and_cannot_change_another_s_frames(
    sandbox, cuda, tmp_path
):
    rows, notes = submitted_notes(tmp_path, {"Scribbles": True, "Counts": True, "Reader": False})
    assert [rows[name]["reason"] for name in ("Scribbles", "Counts")] == [None, None]
    assert picked(notes["Counts"], "digest") == top_bits(12)
    assert (notes["Counts"][0]["gpus"], len(notes["Counts"][0]["files"])) == (1, 3)
    cost = rows["Counts"]["cost"]
    assert (cost["gpu_name"], cost["peak_gpu_memory_mb"] > 0) == (cuda, True)
    assert "CUDA has no GPU" in rows["Reader"]["reason"]


@pytest.mark.usefixtures("sandbox", "own_network")
def test_a_pass_on_ray_gives_a_submission_its_node_s_gpu(tmp_path, monkeypatch):
    pytest.importorskip("ray")
    from services import RayCluster

    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
    with RayCluster() as cluster:
        cluster.add_node()
        _, notes = submitted_notes(tmp_path, {"Counts": True}, cluster.ADDRESS)
    assert picked(notes["Counts"], "gpus", "digest") == [(1, each) for each in top_bits(12)]
