"""Frames in a GPU's memory, between real processes, on whatever Vulkan driver there is."""

import json
import re

import numpy as np
import pytest
from boats import PATIENCE_S, Running
from by_hand import HandNode, picked
from probes import digest
from small_runs import PROBES, Evaluation, camera_run, samples
from submitted import EXAMPLES, built

from reeds_ros.evaluation import evaluate
from reeds_ros.evaluation.passes import run_passes
from reeds_ros.log import open_run
from reeds_ros.replay.plan import Plan
from reeds_ros.sandbox.limits import Limits
from reeds_ros.scoring.results import write_results

pytestmark = pytest.mark.usefixtures("vulkan")

GPU_PROBES = PROBES.with_name("gpu_probes.py")
FRAMES, PRESETS = 60, ["source@native", "81x59@10"]


def top_bits(index):
    return digest((samples(index) >> 2).astype(np.uint8))


@pytest.fixture(scope="module")
def evaluation(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vulkan")
    probes = dict.fromkeys(("a", "b", "deep", "cuda", "absent"), "Reader")
    probes |= {name: name for name in ("Keeper", "Dies", "Hoards", "Inertial")}
    probes |= dict.fromkeys(("cpu", "deep_cpu"), "OnCpu")
    parameters = {name: {"encoding": "rgb16"} for name in ("deep", "deep_cpu")}
    parameters |= {"cuda": {"device": "cuda:99"}, "absent": {"device": "vulkan:99"}}
    run = camera_run(folder / "run", FRAMES)
    return Evaluation(
        run, folder / "out", probes, GPU_PROBES, presets=PRESETS, parameters=parameters
    )


def test_processes_read_the_same_memory_to_the_bit_and_it_is_uploaded_once(evaluation, vulkan):
    assert picked(evaluation.notes("a"), "digest") == list(map(top_bits, range(FRAMES)))
    keys = "stamp_ns", "digest", "shape"
    for name, peer in (("a", "cpu"), ("b", "cpu"), ("deep", "deep_cpu")):
        for preset in PRESETS:
            on_gpu, on_cpu = (
                picked(evaluation.notes(each, preset), *keys) for each in (name, peer)
            )
            assert on_gpu == on_cpu != []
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


def test_what_is_missing_is_named_and_nothing_is_copied_instead(evaluation):
    assert re.search(r"cuda needs|CUDA has no GPU", evaluation.rows("cuda")[0]["reason"])
    assert "Vulkan has no GPU 99" in evaluation.rows("absent")[0]["reason"]
    assert "only cameras are lent on a GPU" in evaluation.rows("Inertial")[0]["reason"]


def test_a_write_to_a_shared_frame_fails_all_who_share_it(tmp_path):
    probes = {"honest": "Reader", "writer": "Scribbles", "deep": "Reader"}
    run, parameters = camera_run(tmp_path / "run", 3), {"deep": {"encoding": "mono16"}}
    done = Evaluation(run, tmp_path / "out", probes, GPU_PROBES, parameters=parameters)
    assert [done.row(name)["status"] for name in probes] == ["crashed", "crashed", "ok"]
    assert re.search("writer wrote to a frame|has written to it", done.row("honest")["reason"])


def test_in_sandboxes_each_has_a_copy_of_its_own_from_one_upload(sandbox, tmp_path):
    run, algorithms = camera_run(tmp_path / "run", 12), []
    for probe in ("Scribbles", "Reader"):
        files = {each.name: each.read_text() for each in (PROBES, GPU_PROBES)}
        files["reeds.yaml"] = f"name: a\ntask: detection_2d\nentry: gpu_probes.py:{probe}\n"
        own, store = built(tmp_path, files)
        algorithms.append(own.algorithm(probe, store, Limits()))
    (out := tmp_path / "out").joinpath("logs").mkdir(parents=True)
    system = run_passes([Plan(str(run), algorithms, [], {}, 0, None, 60, True)], out, None, print)
    result = write_results(out, [open_run(run)], system)
    assert [row["reason"] for row in result["results"]] == [None, None]
    assert result["runs"][0]["frames_uploaded"] == 12
    notes = re.findall(r"NOTE (.*)", (out / "logs/Reader.log").read_text())
    assert [json.loads(each)["digest"] for each in notes] == list(map(top_bits, range(12)))


@pytest.mark.usefixtures("own_network")
def test_nodes_started_by_hand_borrow_there_too(tmp_path):
    words = "replay", camera_run(tmp_path / "run", 12), "--lock-step", "--wait-for", 2
    with (
        HandNode(tmp_path / "a.log", "gpu_probes.Reader") as first,
        HandNode(tmp_path / "b.log", "gpu_probes.Reader") as second,
        Running(tmp_path / "replay.log", *words) as replay,
    ):
        assert replay.process.wait(PATIENCE_S) == 0
    assert first.notes("digest") == second.notes("digest") == list(map(top_bits, range(12)))


def test_the_example_s_shader_finds_what_numpy_does(program, short_runs, tmp_path):
    program("glslangValidator")
    evaluate(short_runs[0], f"{EXAMPLES}/vulkan/light.py:Light", out=tmp_path / "out")
    (bag,) = (each.parent for each in (tmp_path / "out/outputs").rglob("metadata.yaml"))
    with open_run(bag) as outputs, open_run(short_runs[0]) as run:
        topic = next(t for t, each in outputs.streams.items() if "Detection2D" in each.type)
        boxes = [outputs.deserialize(each).detections[0].bbox for each in outputs.messages(topic)]
        for box, (_, pixels) in zip(boxes, run.frames("camera"), strict=True):
            rows, columns = np.nonzero(pixels[(sky := int(0.4 * len(pixels))) :] >> 8 >= 140)
            assert (box.size_x, box.size_y) == (np.ptp(columns) + 1, np.ptp(rows) + 1)
            assert box.center.position.y == sky + (rows.min() + rows.max() + 1) / 2
