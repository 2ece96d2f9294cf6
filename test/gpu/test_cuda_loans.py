"""Whole evaluations with CUDA borrowers, and with --nvdec.

Without an NVIDIA GPU, test/no_card stands in for the driver, CuPy and NVDEC. NVIDIA's Python
bindings, the processes and the memory that they share are real even then.
"""

import os
import re
import subprocess
import sysconfig

import numpy as np
import pytest
from boats import PATIENCE_S, Running
from by_hand import HandNode, picked
from on_gpus import NVIDIA, PRESETS, Sandboxed, assert_same_frames, make_up_gpus, top_bits
from probes import digest
from small_runs import PROBES, TOPIC, Evaluation, camera_run, pinhole, stamp_ns

from reeds_ros.codec import FrameFormat
from reeds_ros.log import Calibration
from reeds_ros.log.run_writer import create_run
from reeds_ros.scoring.tables import caveats

CUDA_PROBES, NO_CARD = PROBES.with_name("cuda_probes.py"), PROBES.with_name("no_card")
FRAMES, MONO = 20, FrameFormat(322, 242, 10)  # NVDEC takes nothing under 144x144


@pytest.fixture(scope="module", autouse=True)
def driver(request, vulkan, program, tmp_path_factory):
    if NVIDIA.exists():
        yield request.getfixturevalue("cuda")
        return
    if not vulkan.name.startswith("llvmpipe"):
        pytest.skip("the stand-in for CUDA needs lavapipe's memory")
    folder, headers = tmp_path_factory.mktemp("no_card"), sysconfig.get_path("include")
    words = "-shared", "-fPIC", "-I", headers, NO_CARD / "libcuda.c", "-o", folder / "libcuda.so.1"
    subprocess.run([program("cc"), *words], check=True, timeout=PATIENCE_S)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LD_LIBRARY_PATH", str(folder), prepend=os.pathsep)
        patch.setenv("PYTHONPATH", str(NO_CARD), prepend=os.pathsep)
        yield vulkan.name


@pytest.fixture(scope="module")
def evaluation(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cuda")
    probes = {name: name for name in ("Reader", "Keeper", "Dies", "LeavesWork", "OnCpu")}
    run = camera_run(folder / "run", FRAMES)
    return Evaluation(run, folder / "out", probes, CUDA_PROBES, presets=PRESETS)


def test_all_take_the_one_upload_with_no_copy(evaluation, driver):
    assert picked(evaluation.notes("Reader"), "digest") == top_bits(FRAMES), evaluation.log(
        "Reader"
    )
    assert_same_frames(evaluation, "Reader", "OnCpu")
    assert evaluation.result["runs"][0]["frames_uploaded"] == FRAMES * 3 // 2
    assert evaluation.row("Reader")["cost"]["gpu_name"] == driver
    assert "Traceback" not in evaluation.log("Reader")


def test_a_view_of_an_array_keeps_its_frame_and_a_killed_borrower_stops_nobody(evaluation):
    assert picked(evaluation.notes("Keeper"), "unchanged") == [True] * FRAMES
    assert "SIGKILL" in evaluation.row("Dies")["reason"]
    failed = {row["algorithm"] for row in evaluation.result["results"] if row["reason"]}
    assert failed == {"Dies"}


def test_a_step_lasts_until_the_gpu_has_done_its_work(evaluation):
    assert picked(evaluation.notes("LeavesWork"), "had_ended") == [True] * FRAMES
    assert evaluation.row("LeavesWork")["cost"]["median_ms"] >= 20


def test_an_array_changed_in_place_fails_all_who_share_it(tmp_path):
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


def hevc_run(path, source=MONO):
    """Gives its frames."""
    rng, dtype = np.random.default_rng(0), np.uint8 if source.bit_depth == 8 else np.uint16
    frames = rng.integers(0, 1 << source.bit_depth, (FRAMES, *source.shape), dtype)
    lens = Calibration(cameras={TOPIC: pinhole("camera", (source.width, source.height))})
    with create_run(path, roles={"camera": TOPIC}, calibration=lens, simulated=True) as run:
        camera = run.camera(TOPIC, source, "hevc")
        for index, samples in enumerate(frames):
            camera.write(stamp_ns(index), samples)
    return frames


@pytest.mark.parametrize(
    ("source", "encodings"),
    [
        (MONO, ("mono16", "rgb8")),
        (FrameFormat(321, 241, 8), ("mono8", "bgr16")),
        (FrameFormat(322, 242, 10, "rggb"), ("rgb8", "bgr16")),
    ],
    ids=str,
)
def test_nvdec_gives_the_cpu_s_pixels_and_nothing_is_uploaded(tmp_path, source, encodings):
    hevc_run(tmp_path / "run", source)
    probes, parameters = {}, {}
    for encoding in encodings:
        for name, probe in ((encoding, "Saves"), (f"{encoding}_cpu", "SavesOnCpu")):
            probes[name] = probe
            parameters[name] = {"encoding": encoding, "folder": str(tmp_path / name)}
    options = {"presets": PRESETS, "parameters": parameters, "nvdec": True}
    done = Evaluation(tmp_path / "run", tmp_path / "out", probes, CUDA_PROBES, **options)
    assert {row["reason"] for row in done.result["results"]} == {None}
    (facts,) = done.result["runs"]
    assert (facts["frames_uploaded"], facts["frames_decoded_on_gpu"]) == (0, FRAMES)
    for encoding in encodings:
        files = list((tmp_path / f"{encoding}_cpu").iterdir())
        assert len(files) == FRAMES * 3 // 2
        for file in files:
            levels = np.load(file).astype(int) - np.load(tmp_path / encoding / file.name)
            assert np.abs(levels).max() <= (not file.name.startswith("source")), file


@pytest.mark.usefixtures("sandbox")
def test_nvdec_s_frames_are_copied_within_the_gpu_for_each_sandbox(tmp_path, monkeypatch, vulkan):
    if not NVIDIA.exists():
        make_up_gpus(tmp_path, monkeypatch, vulkan.uuid)
    frames, wishes = hevc_run(tmp_path / "run"), {"Scribbles": True, "Reader": True}
    done = Sandboxed(tmp_path / "run", "gpu_probes", wishes, nvdec=True)
    assert [row["reason"] for row in done.rows.values()] == [None, None]
    assert done.notes("Reader", "digest") == list(map(digest, (frames >> 2).astype(np.uint8)))
    assert done.facts["frames_uploaded"] == 0


def test_nvdec_decodes_from_the_key_frame_and_the_frames_that_nobody_takes(tmp_path):
    frames, options = hevc_run(tmp_path / "run"), {"presets": "source@10", "start_s": 0.28}
    probes = {"a": "Reader"}
    done = Evaluation(
        tmp_path / "run", tmp_path / "out", probes, CUDA_PROBES, nvdec=True, **options
    )
    expected = map(digest, (frames[6::2] >> 2).astype(np.uint8))
    assert picked(done.notes("a", "source@10"), "digest") == list(expected)


def test_nvdec_says_so_if_nobody_borrows_on_a_gpu(tmp_path):
    run = camera_run(tmp_path / "run", 3)
    done = Evaluation(run, tmp_path / "out", {"a": "OnCpu"}, CUDA_PROBES, nvdec=True)
    assert any("--nvdec decoded nothing" in text for _, text in caveats(done.result))
