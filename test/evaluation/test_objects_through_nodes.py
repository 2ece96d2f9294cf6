"""Boxes, tracks, masks and restoration through the real nodes, at scaled and cropped presets."""

import re

import numpy as np
import object_probes as probes
import pytest
from small_runs import START_NS, TOPIC, Evaluation, pinhole

from reeds_ros.codec import FrameFormat
from reeds_ros.log import Calibration, Transform
from reeds_ros.log.run_writer import create_run
from reeds_ros.tasks import TASKS
from reeds_ros.truth import BOX, BoxTruth, MapKind, MapTruth, Truth
from reeds_ros.truth.records import BOX_3D, Box3DTruth

SIZE = (192, 120)
# A third of the size, so that the presets' pixel centres are true pixels' centres.
PRESETS = EXACT, SPOILT, SILENT = "64x32@2", "64x30@2", "64x28@2"
CAMERA_X_M = 100.0
PERFECT = {
    "Detector": {"ap": 1, "f1": 1, "ap_near": 1, "f1_mid": 1, "recall_far": 1},
    "Tracker": {"hota": 1, "mota": 1, "idf1": 1, "motp": 1, "rpx_mota": 1},
    "Classes": {"miou": 1, "pixel_accuracy": 1, "rpx_miou": 1},
    "Instances": {"miou": 1, "pq": 1, "recall": 1, "precision": 1},
    "Restorer": {"psnr_db": 100, "ssim": 1},
}


def truth_of(k, stamps_ns, times_s):
    frames = [probes.boxes_px(k, time_s) for time_s in times_s]
    rows = [(at, *each) for at, f in zip(stamps_ns, frames, strict=True) for each in f.items()]
    flat = np.array([(at, 1, box, box[2] * box[3], False) for at, _, box in rows], BOX)
    tracks = np.array([track for _, track, _ in rows])
    # Only the ends of each two seconds are labelled in 3D, and in another order.
    solid = [
        (at, 1, track, (CAMERA_X_M + range_m, 0, 0), (5, 2, 2), 0, False)
        for at in stamps_ns[::8]
        for track, range_m in reversed(probes.RANGES_M.items())
    ]

    def masks(kind, draw, names):
        return MapTruth(
            kind, TOPIC, stamps_ns, lambda n: draw(k, SIZE, times_s[n]), "", None, names
        )

    return Truth(
        boxes_2d={TOPIC: BoxTruth({1: "boat"}, stamps_ns, flat, "", tracks)},
        boxes_3d=Box3DTruth({1: "boat"}, stamps_ns[::8], np.array(solid, BOX_3D), "", "base_link"),
        maps=[
            masks(MapKind.CLASSES, probes.classes, probes.CLASSES),
            masks(MapKind.INSTANCES, probes.instances, {}),
        ],
    )


@pytest.fixture(scope="module")
def evaluation(tmp_path_factory):
    folder, camera = tmp_path_factory.mktemp("objects"), pinhole("camera_optical", SIZE)
    times_s, stamps_ns = np.arange(25) / 4, START_NS + 250_000_000 * np.arange(25)
    mount = np.array([[0, 0, 1, CAMERA_X_M], [-1, 0, 0, 0], [0, -1, 0, 2], [0, 0, 0, 1]])
    calibration = Calibration({TOPIC: camera}, [Transform("base_link", "camera_optical", mount)])
    with create_run(folder / "run", roles={"camera": TOPIC}, calibration=calibration) as run:
        frames = run.camera(TOPIC, FrameFormat(*SIZE, 10))
        for time_s, stamp_ns in zip(times_s, stamps_ns.tolist(), strict=True):
            frames.write(stamp_ns, probes.scenery(time_s).repeat(3, 0).repeat(3, 1))
        run.add_truth(truth_of(camera.k, stamps_ns, times_s))
    names = {name: name for name in PERFECT}
    return Evaluation(folder / "run", folder / "out", names, probes.__file__, presets=PRESETS)


@pytest.mark.parametrize("name", PERFECT)
def test_truth_is_perfect_a_worse_answer_worse_and_silence_worst(evaluation, name):
    rows = [evaluation.row(name, preset) for preset in PRESETS]
    assert [row["status"] for row in rows] == ["ok"] * 3, evaluation.log(name)
    assert [row["frames_scored"] for row in rows] == [7 if name == "Restorer" else 13] * 3
    assert {key: rows[0]["metrics"][key] for key in PERFECT[name]} == pytest.approx(PERFECT[name])
    exact, spoilt, silent = (row["metrics"][TASKS[row["task"]].main_metric] for row in rows)
    assert 0 == silent < 0.1 * exact < spoilt < 0.95 * exact


@pytest.mark.parametrize("name", PERFECT)
def test_each_score_has_an_interval_and_a_loss_across_the_presets(evaluation, name):
    row = evaluation.row(name, SPOILT)
    low, high = row["accuracy"]["interval"]
    assert low - 1e-9 <= row["metrics"][TASKS[row["task"]].main_metric] <= high + 1e-9
    assert row["robustness"]["loss_at_preset"] > 0.05


def test_a_missed_boat_costs_only_its_own_range(evaluation):
    metrics = evaluation.row("Detector", SPOILT)["metrics"]
    for figure in ("ap", "f1", "recall"):
        assert [metrics[f"{figure}_{band}"] for band in ("near", "mid", "far")] == [1, 1, 0]


def test_a_renamed_track_is_a_switch(evaluation):
    metrics = evaluation.row("Tracker", SPOILT)["metrics"]
    assert (metrics["id_switches"], metrics["idf1"]) == (3, pytest.approx(7 / 13))


def test_the_scorer_lays_the_same_raindrops_as_were_lent(evaluation):
    metrics = evaluation.row("Restorer", SPOILT)["metrics"]
    assert (metrics["psnr_gain_db"], metrics["input_psnr_db"]) == (0, metrics["psnr_db"])


def test_the_report_has_each_task_s_picture(evaluation):
    report = (evaluation.out / "report.html").read_text()
    assert report.count("The last mask that was scored") >= 2
    assert "The last frame that was scored" in report
    assert len(re.findall(r'<g class="answers?"><rect', report)) >= 2
