"""What only a real NVIDIA GPU can show: PyTorch, its memory, and who is given it."""

import re
import secrets

import pytest
from by_hand import picked
from on_gpus import PRESETS, Sandboxed, assert_same_frames, top_bits
from small_runs import PROBES, SIZE, Evaluation, camera_run

pytestmark = pytest.mark.usefixtures("cuda")

TORCH_PROBES, FRAMES = PROBES.with_name("cuda_torch_probes.py"), 40


def given(count):
    """With PyTorch imported, the last frame comes once more, to count the model."""
    return [*top_bits(count), top_bits(count)[-1]]


@pytest.fixture(scope="module")
def evaluation(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cuda")
    probes = {"torch": "Reader", "deep": "Reader", "cpu": "OnCpu", "deep_cpu": "OnCpu"}
    probes |= {"light": "Uploads", "heavy": "Uploads"}
    probes |= {name: name for name in ("Keeper", "Dies", "LeavesWork", "Convolves")}
    parameters = {name: {"encoding": "rgb16"} for name in ("deep", "deep_cpu")}
    options = {"presets": PRESETS, "parameters": parameters | {"heavy": {"mb": 501}}}
    run = camera_run(folder / "run", FRAMES)
    return Evaluation(run, folder / "out", probes, TORCH_PROBES, **options)


def test_pytorch_takes_a_frame_with_no_copy(evaluation):
    assert picked(evaluation.notes("torch"), "digest") == given(FRAMES), evaluation.log("torch")
    assert_same_frames(evaluation, "torch", "cpu")
    assert_same_frames(evaluation, "deep", "deep_cpu")
    assert evaluation.result["runs"][0]["frames_uploaded"] == 2 * FRAMES * 3 // 2


def test_a_view_of_a_tensor_keeps_its_frame_and_a_killed_borrower_stops_nobody(evaluation):
    assert picked(evaluation.notes("Keeper"), "unchanged") == [True] * (FRAMES + 1)
    assert "SIGKILL" in evaluation.row("Dies")["reason"]
    failed = {row["algorithm"] for row in evaluation.result["results"] if row["reason"]}
    assert failed == {"Dies"}


def test_a_step_lasts_as_long_as_the_gpu_says_that_its_kernel_did(evaluation):
    notes = evaluation.notes("LeavesWork")
    assert picked(notes, "had_ended") == [True] * FRAMES
    assert evaluation.row("LeavesWork")["cost"]["median_ms"] >= min(picked(notes, "ms")) > 10


def test_a_tensor_changed_in_place_fails_all_who_share_it(tmp_path):
    probes = {"honest": "Reader", "writer": "Scribbles"}
    done = Evaluation(camera_run(tmp_path / "run", 3), tmp_path / "out", probes, TORCH_PROBES)
    assert [done.row(name)["status"] for name in probes] == ["crashed", "crashed"]
    assert re.search("writer wrote to a frame|has written to it", done.row("honest")["reason"])


def test_the_cost_has_the_gpu_its_memory_and_the_model(evaluation, cuda):
    names = "torch", "light", "heavy", "cpu", "Convolves"
    lent, light, heavy, cpu, model = (evaluation.row(name)["cost"] for name in names)
    assert [each["gpu_name"] for each in (lent, light, cpu)] == [cuda, cuda, None]
    assert (lent["peak_gpu_memory_mb"] > 0, cpu["peak_gpu_memory_mb"]) == (True, None)
    # Its process has an instance for each preset.
    assert heavy["peak_gpu_memory_mb"] - light["peak_gpu_memory_mb"] == pytest.approx(1000, abs=20)
    assert (model["precision"], model["device"], model["parameters_m"]) == ("fp16", cuda, 40e-6)
    assert model["flops_g"] == pytest.approx(2 * 36 * SIZE[0] * SIZE[1] / 1e9)


def test_a_submission_has_one_gpu_if_it_asks_and_cannot_change_another_s_frames(
    sandbox, cuda, tmp_path
):
    wishes = {"Scribbles": True, "Counts": True, "Reader": False}
    done = Sandboxed(camera_run(tmp_path / "run", 12), "cuda_torch_probes", wishes)
    assert [done.rows[name]["reason"] for name in ("Scribbles", "Counts")] == [None, None]
    assert (done.notes("Counts", "digest"), done.facts["frames_uploaded"]) == (given(12), 12)
    gpus, files = done.notes("Counts", "gpus", "files")[0]
    assert (gpus, len(files)) == (1, 3)
    cost = done.rows["Counts"]["cost"]
    assert (cost["gpu_name"], cost["peak_gpu_memory_mb"] > 0) == (cuda, True)
    assert "CUDA has no GPU" in done.rows["Reader"]["reason"]


@pytest.mark.usefixtures("sandbox", "own_network")
def test_a_pass_on_ray_gives_a_submission_its_node_s_gpu(tmp_path, monkeypatch):
    pytest.importorskip("ray")
    from services import RayCluster

    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
    run = camera_run(tmp_path / "run", 12)
    with RayCluster() as cluster:
        cluster.add_node(gpus=1)
        done = Sandboxed(run, "cuda_torch_probes", {"Counts": True}, cluster.ADDRESS)
    assert done.notes("Counts", "gpus", "digest") == [(1, each) for each in given(12)]
    assert done.facts["frames_uploaded"] == 12
