"""Frames in a GPU's memory, between real processes, on whatever Vulkan driver there is."""

import re
from pathlib import Path

import numpy as np
import pytest
from boats import PATIENCE_S, Running
from by_hand import HandNode, picked
from conftest import missing
from on_gpus import NVIDIA, PRESETS, Sandboxed, assert_same_frames, make_up_gpus, top_bits
from small_runs import PROBES, Evaluation, camera_run
from submitted import EXAMPLES

from reeds_ros.evaluation import evaluate
from reeds_ros.log import open_run

pytestmark = pytest.mark.usefixtures("vulkan")

GPU_PROBES = PROBES.with_name("gpu_probes.py")
FRAMES = 60
LAYER_SETTINGS = (
    "debug_action = VK_DBG_LAYER_ACTION_LOG_MSG",
    "report_flags = error,warn",
    "enables = VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT",
)


@pytest.fixture(scope="module", autouse=True)
def validated(tmp_path_factory):
    """A lax driver hides what a card would not forgive, so Khronos's layer checks every call."""
    settings = tmp_path_factory.mktemp("layer") / "vk_layer_settings.txt"
    settings.write_text("".join(f"khronos_validation.{line}\n" for line in LAYER_SETTINGS))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VK_INSTANCE_LAYERS", "VK_LAYER_KHRONOS_validation")
        patch.setenv("VK_LAYER_SETTINGS_PATH", str(settings))
        yield


def objections(out):
    lines = (line for log in (out / "logs").iterdir() for line in log.read_text().splitlines())
    return [line for line in lines if re.search("Validation (Error|Warning)", line)]


@pytest.fixture(scope="module")
def evaluation(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vulkan")
    probes = dict.fromkeys(("a", "b", "deep", "cuda", "absent"), "Reader")
    probes |= {name: name for name in ("Keeper", "Dies", "Hoards", "Inertial", "Overreads")}
    probes |= dict.fromkeys(("cpu", "deep_cpu"), "OnCpu")
    parameters = {name: {"encoding": "rgb16"} for name in ("deep", "deep_cpu")}
    parameters |= {"cuda": {"device": "cuda:99"}, "absent": {"device": "vulkan:99"}}
    run = camera_run(folder / "run", FRAMES)
    return Evaluation(
        run, folder / "out", probes, GPU_PROBES, presets=PRESETS, parameters=parameters
    )


def test_processes_read_the_same_memory_to_the_bit_and_it_is_uploaded_once(evaluation, vulkan):
    assert picked(evaluation.notes("a"), "digest") == top_bits(FRAMES)
    for name, peer in (("a", "cpu"), ("b", "cpu"), ("deep", "deep_cpu")):
        assert_same_frames(evaluation, name, peer)
    # Two encodings, at one size for each frame and another for every second one.
    (facts,) = evaluation.result["runs"]
    assert (facts["frames_decoded"], facts["frames_uploaded"]) == (FRAMES, 2 * FRAMES * 3 // 2)
    costs = [evaluation.row(name)["cost"]["gpu_name"] for name in ("a", "cpu")]
    assert costs == [vulkan.name, None]


def test_a_borrower_killed_in_mid_loan_stops_nobody_and_leaks_no_handle(evaluation):
    assert "SIGKILL" in evaluation.row("Dies")["reason"]
    assert "more than 8 loans" in evaluation.row("Hoards")["reason"]
    assert {row["status"] for n in ("a", "b", "Keeper") for row in evaluation.rows(n)} == {"ok"}
    notes = evaluation.notes("Keeper")
    assert picked(notes, "unchanged") == [True] * FRAMES
    # A driver may keep one for each slot, and a pool may still grow by its look-ahead.
    for key in ("fds", "own_fds"):
        assert notes[-1][key] - notes[FRAMES // 2][key] < 10


def test_khronos_s_layer_objects_only_to_a_copy_that_is_wrong_on_purpose(evaluation):
    if not any(Path("/usr/share/vulkan/explicit_layer.d").glob("*khronos_validation*")):
        missing("Vulkan's validation layer")
    (only,) = objections(evaluation.out)
    assert "VUID-vkCmdCopyBuffer" in only
    assert only in evaluation.log("Overreads")


def test_what_is_missing_is_named_and_nothing_is_copied_instead(evaluation):
    assert re.search("CUDA (needs|has no GPU)", evaluation.rows("cuda")[0]["reason"])
    assert "Vulkan has no GPU 99" in evaluation.rows("absent")[0]["reason"]
    assert "only cameras are lent on a GPU" in evaluation.rows("Inertial")[0]["reason"]


def test_a_write_to_a_shared_frame_fails_all_who_share_it(tmp_path):
    probes = {"honest": "Reader", "writer": "Scribbles", "deep": "Reader"}
    run, parameters = camera_run(tmp_path / "run", 3), {"deep": {"encoding": "mono16"}}
    done = Evaluation(run, tmp_path / "out", probes, GPU_PROBES, parameters=parameters)
    assert [done.row(name)["status"] for name in probes] == ["crashed", "crashed", "ok"]
    assert re.search("writer wrote to a frame|has written to it", done.row("honest")["reason"])


@pytest.mark.usefixtures("sandbox")
def test_in_sandboxes_each_has_a_copy_of_its_own_from_one_upload(tmp_path, monkeypatch, vulkan):
    if not NVIDIA.exists():
        make_up_gpus(tmp_path, monkeypatch, vulkan.uuid)
    wishes = {"Scribbles": True, "Reader": True}
    done = Sandboxed(camera_run(tmp_path / "run", 12), "gpu_probes", wishes)
    assert [row["reason"] for row in done.rows.values()] == [None, None]
    assert (done.notes("Reader", "digest"), done.facts["frames_uploaded"]) == (top_bits(12), 12)


@pytest.mark.skipif(NVIDIA.exists(), reason="it needs a driver that works without device files")
@pytest.mark.usefixtures("sandbox")
def test_a_sandbox_is_lent_nothing_on_a_gpu_that_it_was_not_given(tmp_path, monkeypatch):
    make_up_gpus(tmp_path, monkeypatch, "1a" * 16)
    wishes = {"Scribbles": True, "Reader": False}
    done = Sandboxed(camera_run(tmp_path / "run", 3), "gpu_probes", wishes)
    assert "not the GPU that it was given" in done.rows["Scribbles"]["reason"]
    assert "needs `gpu: true` in its manifest" in done.rows["Reader"]["reason"]
    assert "frames_uploaded" not in done.facts


@pytest.mark.usefixtures("own_network")
def test_nodes_started_by_hand_borrow_there_too(tmp_path):
    words = "replay", camera_run(tmp_path / "run", 12), "--lock-step", "--wait-for", 2
    with (
        HandNode(tmp_path / "a.log", "gpu_probes.Reader") as first,
        HandNode(tmp_path / "b.log", "gpu_probes.Reader") as second,
        Running(tmp_path / "replay.log", *words) as replay,
    ):
        assert replay.process.wait(PATIENCE_S) == 0
    assert first.notes("digest") == second.notes("digest") == top_bits(12)


def test_the_example_s_shader_finds_what_numpy_does(program, short_runs, tmp_path):
    program("glslangValidator")
    evaluate(short_runs[0], f"{EXAMPLES}/vulkan/light.py:Light", out=tmp_path / "out")
    assert objections(tmp_path / "out") == []
    (bag,) = (each.parent for each in (tmp_path / "out/outputs").rglob("metadata.yaml"))
    with open_run(bag) as outputs, open_run(short_runs[0]) as run:
        topic = next(t for t, each in outputs.streams.items() if "Detection2D" in each.type)
        boxes = [outputs.deserialize(each).detections[0].bbox for each in outputs.messages(topic)]
        for box, (_, pixels) in zip(boxes, run.frames("camera"), strict=True):
            rows, columns = np.nonzero(pixels[(sky := int(0.4 * len(pixels))) :] >> 8 >= 140)
            assert (box.size_x, box.size_y) == (np.ptp(columns) + 1, np.ptp(rows) + 1)
            assert box.center.position.y == sky + (rows.min() + rows.max() + 1) / 2
