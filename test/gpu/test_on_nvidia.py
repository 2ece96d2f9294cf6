"""What only a real NVIDIA GPU can show: PyTorch, its memory, and who is given it."""

import secrets

import pytest
from on_gpus import PRESETS, Sandboxed, assert_same_frames, top_bits
from small_runs import PROBES, SIZE, Evaluation, camera_run

pytestmark = pytest.mark.usefixtures("cuda")

TORCH_PROBES = PROBES.with_name("cuda_torch_probes.py")


@pytest.fixture(scope="module")
def evaluation(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cuda")
    probes = {"torch": "Reader", "deep": "Reader", "cpu": "OnCpu", "deep_cpu": "OnCpu"}
    probes |= {"light": "Uploads", "heavy": "Uploads", "Convolves": "Convolves"}
    parameters = {name: {"encoding": "rgb16"} for name in ("deep", "deep_cpu")}
    options = {"presets": PRESETS, "parameters": parameters | {"heavy": {"mb": 501}}}
    return Evaluation(camera_run(folder / "run"), folder / "out", probes, TORCH_PROBES, **options)


def test_pytorch_takes_a_frame_with_no_copy(evaluation):
    assert_same_frames(evaluation, "torch", "cpu")
    assert_same_frames(evaluation, "deep", "deep_cpu")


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
    assert (done.notes("Counts", "digest"), done.facts["frames_uploaded"]) == (top_bits(12), 12)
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
    assert done.notes("Counts", "gpus", "digest") == [(1, each) for each in top_bits(12)]
